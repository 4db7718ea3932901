/*
 * A workload with DWARF: a small search engine over a text file, written as C++ usually is, with
 * many short functions, containers, virtual calls and recursion.
 */
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

using Lines = std::vector<unsigned>;
using Index = std::unordered_map<std::string, Lines>;

static bool is_word_character(char c)
{
    return std::isalnum(static_cast<unsigned char>(c));
}

static void add_word(Index &index, const char *start, size_t length, unsigned line)
{
    std::string word(start, length);

    for (char &c : word)
        c = static_cast<char>(std::tolower(c));

    Lines &lines = index[word];

    if (lines.empty() || lines.back() != line)
        lines.push_back(line);
}

static void add_line(Index &index, const std::string &text, unsigned line)
{
    for (size_t at = 0; at < text.size(); at++) {
        size_t start = at;

        while (at < text.size() && is_word_character(text[at]))
            at++;
        if (at > start)
            add_word(index, &text[start], at - start, line);
    }
}

static unsigned edit_distance(const std::string &left, const std::string &right)
{
    std::vector<unsigned> row(right.size() + 1);

    for (size_t j = 0; j < row.size(); j++)
        row[j] = j;
    for (char c : left) {
        unsigned diagonal = row[0]++;

        for (size_t j = 1; j < row.size(); j++) {
            unsigned best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != right[j - 1])});

            diagonal = row[j];
            row[j] = best;
        }
    }
    return row.back();
}

/* A Burkhard-Keller tree, which finds the words near a misspelt one. */
struct Speller {
    std::string word;
    std::map<unsigned, std::unique_ptr<Speller>> children;

    void add(const std::string &other)
    {
        std::unique_ptr<Speller> &child = children[edit_distance(word, other)];

        if (child)
            child->add(other);
        else
            child.reset(new Speller{other, {}});
    }

    unsigned count_near(const std::string &other, unsigned limit) const
    {
        unsigned distance = edit_distance(word, other), count = distance <= limit;

        for (const auto &child : children)
            if (child.first + limit >= distance && child.first <= distance + limit)
                count += child.second->count_near(other, limit);
        return count;
    }
};

struct Query {
    virtual ~Query() = default;
    virtual Lines run(const Index &index) const = 0;
};

struct Word : Query {
    std::string word;

    Lines run(const Index &index) const override
    {
        return index.at(word);
    }
};

struct Pair : Query {
    std::unique_ptr<Query> left, right;
    bool both = false;

    Lines run(const Index &index) const override
    {
        Lines a = left->run(index), b = right->run(index), out;

        if (both)
            std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(out));
        else
            std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(out));
        return out;
    }
};

static std::unique_ptr<Query> make_query(const std::vector<std::string> &words, unsigned seed,
                                         unsigned depth)
{
    if (!depth) {
        auto word = std::make_unique<Word>();

        word->word = words[seed % words.size()];
        return word;
    }

    auto pair = std::make_unique<Pair>();

    pair->left = make_query(words, seed * 2654435761U + 1, depth - 1);
    pair->right = make_query(words, seed * 40503U + 7, depth - 1);
    pair->both = seed % 3 == 0;
    return pair;
}

int main(int argc, char **argv)
{
    std::ifstream file(argc > 1 ? argv[1] : "/dev/stdin");
    std::vector<std::string> words;
    Speller speller{"the", {}};
    Index index;
    size_t lines = 0, found = 0, near = 0;

    for (std::string text; std::getline(file, text);)
        add_line(index, text, ++lines);
    for (const auto &entry : index)
        words.push_back(entry.first);
    std::sort(words.begin(), words.end());
    for (const std::string &word : words)
        speller.add(word);
    for (size_t i = 0; i < words.size(); i += 100)
        near += speller.count_near(words[i] + "s", 1);
    for (unsigned seed = 0; seed < words.size(); seed++)
        found += make_query(words, seed, 3)->run(index).size();
    std::printf("%zu lines, %zu words, %zu near, %zu found\n", lines, words.size(), near, found);
    return 0;
}
