# Turns lines of CONTEXT|WORD|VALUE|MEANING into fish's completions.
{
    gsub(/['\\]/, "\\\\&", $4)
    if ($2 !~ /^-/)
        what = "-f -a " $2
    else
        what = "-l " substr($2, 3) ($3 == "" ? "" : $3 ~ /^(FILE|PATH|DIR)$/ ? " -r -F" : " -x")
    printf "complete -c sandpool -n '__sandpool_after \"%s\"' %s -d '%s'\n", $1, what, $4
    if ($1 != "" && $2 !~ /^-/)
        actions = actions " '" $1 " " $2 "'"
}

END { print "set -g __sandpool_actions" actions }
