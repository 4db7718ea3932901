# Parses made-up log lines with a pattern, and sums them by account.
use strict;
use warnings;

my ($seed, %totals) = (1);
for my $n (1 .. 400_000) {
    $seed = ($seed * 1103515245 + 12345) % 2147483648;
    my $line = sprintf "%06d acct-%d paid %d.%02d", $n, $seed % 5003, $seed % 900, $seed % 100;
    $totals{$1} += $2 if $line =~ /^\d+ (\S+) paid ([\d.]+)$/;
}
my @best = (sort { $totals{$b} <=> $totals{$a} or $a cmp $b } keys %totals)[0 .. 2];
print "@best\n";
