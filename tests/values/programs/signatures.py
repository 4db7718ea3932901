"""signatures.py SEED: prints a C program with random signatures, which logs as typed.c does.

Private functions get constant, unused and address-taken arguments and unused results, all of which
invite an optimiser to depart from the ABI.
"""
import random
import sys

SCALARS = ["signed char", "unsigned short", "int", "unsigned", "long", "float", "double"]
UNSHOWN = ["long double", "__int128", "_Complex float"]


def make_type(index):
    """Its declaration, its name, and the path and type of each scalar in it."""
    if random.random() < 0.65:
        name = random.choice(UNSHOWN if random.random() < 0.1 else SCALARS)
        return "", name, [("", name)]
    members, leaves = "", []
    for i in range(random.randint(1, 4)):
        scalar = random.choice(SCALARS)
        if scalar == "int" and random.random() < 0.4:
            members += f"int m{i} : 13; "
            leaves.append((f".m{i}", scalar))
        elif random.random() < 0.15:
            members += f"{scalar} m{i}[2]; "
            leaves += [(f".m{i}[{j}]", scalar) for j in range(2)]
        else:
            members += f"{scalar} m{i}; "
            leaves.append((f".m{i}", scalar))
    packed = "__attribute__((packed))" if random.random() < 0.1 else ""
    return f"struct {packed} s{index} {{ {members}}};", f"struct s{index}", leaves


def fill(function, variable, logged_as, leaves, varies):
    for path, scalar in leaves:
        yield f"{variable}{path} = {random.randint(1, 99)}{' + i' if varies else ''};"
        if scalar in SCALARS and logged_as:
            yield f'printf("{function}\\t{logged_as}{path}\\t%d\\n", (int){variable}{path});'


def make_function(name, types):
    _, result, result_leaves = random.choice(types)
    arguments = [random.choice(types) for _ in range(random.randint(1, 9))]
    parameters = ", ".join(f"{kind} a{i}" for i, (_, kind, _) in enumerate(arguments))
    body, call = [f"{result} r; int i = turn;"], []
    for i, (_, kind, leaves) in enumerate(arguments):
        body.append(random.choice(["", f"keep(&a{i});"] + [f"sink += a{i}{leaves[-1][0]};"] * 3))
        call += [f"{kind} a{i};", *fill(name, f"a{i}", f"a{i}", leaves, random.random() < 0.8)]
    body += [*fill(name, "r", "return", result_leaves, random.random() < 0.8), "return r;"]
    invocation = f"{name}({', '.join(f'a{i}' for i in range(len(arguments)))})"
    call.append(random.choice([f"{invocation};", f"{result} r = {invocation}; keep(&r);",
                               f"sink += {invocation}{result_leaves[-1][0]};"]))
    print(random.choice(["", "static"]), f"__attribute__((noinline)) {result} {name}({parameters})")
    print("{", *body, "}", sep="\n")
    return "{\n" + "\n".join(call) + "\n}"


def main():
    random.seed(int(sys.argv[1]))
    types = [make_type(i) for i in range(40)]
    print("#include <stdio.h>\nvolatile long sink; volatile int turn;")
    print("static void ignore(void *p) { (void)p; } void (*volatile keep)(void *) = ignore;")
    print(*(declaration for declaration, _, _ in types), sep="\n")
    calls = [make_function(f"random{i}", types) for i in range(30)]
    print("int main(void) { for (turn = 0; turn < 3; turn++) { int i = turn;", *calls, "}}", sep="\n")


main()
