# Sorts each line of a --help text into a kind: usage, option, command, text or blank.
# A usage sets `synopsis`. An option or a command sets `word`, `value` and `meaning`.
{
    if (/^usage: / || (kind == "usage" && /^ +sandpool /)) {
        kind = "usage"
        synopsis = $0
        sub(/^(usage:)? +/, "", synopsis)
    } else if (match($0, /^  --[a-z0-9-]+( [A-Z][^ ]*)?/) || match($0, /^  [a-z][a-z0-9-]*( [[A-Z][^ ]*)*  /)) {
        kind = /^  -/ ? "option" : "command"
        word = $1
        value = substr($0, length(word) + 3, RLENGTH - length(word) - 2)
        meaning = substr($0, RLENGTH + 1)
        gsub(/^ +| +$/, "", value)
        sub(/^ +/, "", meaning)
    } else {
        kind = NF ? "text" : "blank"
    }
}
