// Matches made-up addresses with the standard library's patterns, streams and containers.
#include <iostream>
#include <map>
#include <random>
#include <regex>
#include <sstream>

int main()
try {
    const std::regex address(R"(([a-z]+)(\d+)@([a-z]+)\.(org|net))");
    std::map<std::string, int> hosts;
    std::minstd_rand random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp)

    for (int i = 0; i < 300000; i++) {
        std::ostringstream text;
        std::smatch parts;

        text << "user" << random() % 1000 << '@' << char('a' + random() % 26) << "host.org";

        const std::string line = text.str();

        if (std::regex_match(line, parts, address))
            hosts[parts[3]]++;
    }
    std::cout << hosts.size() << '\n';
} catch (const std::exception &) {
    return 1;
}
