#compdef vtrace
# Completion for vtrace. The words come from its --help.
local -a help items
local separator=${words[(i)--]}

if ((separator < CURRENT)); then
    shift $separator words
    ((CURRENT -= separator))
    _normal
    return
fi
items=($words[2,CURRENT-1])
help=(${(f)"$($words[1] $items[1] --help 2>/dev/null)"})
items=()
if [[ $PREFIX == -* ]]; then
    items=(${(f)"$(print -rl -- $help | sed -nE 's/^  (-., |    )(--[a-z-]+)\S*( \S+)?( +(.*))?/\2:\5/p')"})
elif ((CURRENT <= 3)); then
    items=(${(f)"$(print -rl -- $help | sed -nE '/^  vtrace /d; s/^  ([a-z]+) +(.*)/\1:\2/p')"})
fi
_describe vtrace items || _files
