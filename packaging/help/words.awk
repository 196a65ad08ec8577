# After parse.awk: prints CONTEXT|WORD|VALUE|MEANING for each word that may follow `context`.
function offer(word, value, meaning) {
    gsub(/\|/, "/", value)
    gsub(/\|/, "/", meaning)
    if (!offered[word]++)
        print context "|" word "|" value "|" meaning
}

# An action may show only in a synopsis, as in "sandpool audit verify".
kind == "usage" && split(synopsis, part, " ") > 2 && part[3] ~ /^[a-z]/ { offer(part[3], "", part[3]) }
kind == "command" { offer(word, "", meaning) }
kind == "option" { offer(word, value, meaning) }

END {
    offer("--help", "", "print the options")
    if (context == "")
        offer("--version", "", "print the version")
}
