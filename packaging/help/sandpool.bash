# Completion for sandpool.
# shellcheck shell=bash

# CONTEXT|WORD|VALUE|MEANING
_sandpool_words() {
    cat <<'WORDS'
@WORDS@
WORDS
}

_sandpool() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local table context='' depth=1 place word value offers=()
    table=$(_sandpool_words)
    while ((depth < COMP_CWORD)) && [[ $table == *$'\n'"${context:+$context }${COMP_WORDS[depth]}|"* ]]; do
        context=${context:+$context }${COMP_WORDS[depth++]}
    done

    COMPREPLY=()
    while IFS='|' read -r place word value _; do
        [[ $place == "$context" ]] || continue
        if [[ $word == "$previous" && $value ]]; then
            case $value in
            FILE | PATH) ;;
            DIR) compopt +o default -o dirnames 2>/dev/null ;;
            *) compopt +o default 2>/dev/null ;;
            esac
            return 0
        fi
        # Options wait for a dash, so that an empty word completes to files.
        if [[ $word == -* ]]; then [[ $current == -* ]]; else ((depth == COMP_CWORD)); fi || continue
        [[ $word != "$current"* ]] || offers+=("$word")
    done <<<"$table"
    COMPREPLY=("${offers[@]}")
}

complete -o default -F _sandpool sandpool
