# shellcheck shell=bash
# A session's lasting bash. warden/interpreter.h has the order that comes on descriptor 3 for each cell.
# The loop is in no function, where a cell's `declare` would be local. Its own names start with _sandpool.

# An interrupt leaves each function and then the cell, as Ctrl-C leaves a typed command.
# shellcheck disable=SC2016
_sandpool_unwind='[[ ${BASH_SOURCE[0]} = $0 ]] || return 130'
# A cell's -e and -x are for the cells, and not for this loop.
trap '{ [[ ${BASH_SOURCE[0]} != "$0" ]] || { _sandpool_options=${-//[!ex]/}; set +ex; }; } 2>/dev/null' RETURN
set -T
trap : INT

while
    _sandpool_order=()
    while IFS= read -r -d '' -u 3 _sandpool_field || exit 0; ((${#_sandpool_order[@]} < 3 || ${#_sandpool_field})); do
        _sandpool_order+=("$_sandpool_field")
    done
do
    _sandpool_undo=
    for _sandpool_field in "${_sandpool_order[@]:3}"; do
        _sandpool_undo+="unset ${_sandpool_field%%=*}; $(declare -p "${_sandpool_field%%=*}" 2>/dev/null || :)"$'\n'
        export "${_sandpool_field?}"
    done
    if [[ ${_sandpool_order[1]} ]]; then
        _sandpool_undo+="builtin cd -- ${PWD@Q}"
        builtin cd -- "${_sandpool_order[1]}" || exit
    fi
    trap 'trap "$_sandpool_unwind" DEBUG' INT
    _sandpool_status=
    # shellcheck disable=SC1090,SC2043
    for _ in once; do
        if [[ -e /dev/fd/4 && ! -r /dev/fd/4 ]]; then # the warden's mark on a cell that it has interrupted
            _sandpool_status=130
            break
        fi
        [[ -z ${_sandpool_options-} ]] || set "-$_sandpool_options"
        builtin source "${_sandpool_order[0]}" 3<&- 4>&-
        _sandpool_status=$?
    done
    if [[ -z $_sandpool_status ]]; then
        echo "bash: 'break' or 'continue' outside a loop ended the cell" >&2
        _sandpool_status=1
    fi
    trap : INT
    trap - DEBUG
    eval "$_sandpool_undo"
    builtin printf -v _sandpool_field '\\%03o' "$_sandpool_status"
    # shellcheck disable=SC2059
    builtin printf "$_sandpool_field" >&3
done
