# shellcheck shell=bash
# Completion for vtrace. The words come from its --help.
_vtrace() {
    local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} pattern='^  \K[a-z]+(?=  )'

    if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        return
    elif ((COMP_CWORD == 1)); then
        command='' pattern='^  \K(?!vtrace )[a-z]+'
    elif [[ $word == -* ]]; then
        pattern='^  (-., |    )\K--[a-z-]+'
    elif ((COMP_CWORD > 2)); then
        return
    fi
    mapfile -t COMPREPLY < <(
        compgen -W "$("$1" ${command:+"$command"} --help 2>/dev/null | grep -oP "$pattern")" -- "$word"
    )
}
complete -o default -F _vtrace vtrace
