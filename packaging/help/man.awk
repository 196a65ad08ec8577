# After parse.awk: prints a man page. A second usage, of an action with help of its own, gets its own section.
function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return "\\&" text
}

function section(title) {
    if (title != current && !in_action)
        print ".SH " title
    else if (last == "blank" && kind == "text")
        print ".PP"
    current = title
}

BEGIN {
    printf ".TH %s 1 \"\" \"%s\" \"sandpool manual\"\n.nh\n.ad l\n", toupper(name), version
    print ".SH NAME\n" name " \\- " roff(summary)
}

kind == "usage" {
    if (current && last != "usage") {
        split(synopsis, part, " ")
        print ".SH " toupper(part[3])
        in_action = 1
    }
    section("SYNOPSIS")
    print ".B " roff(synopsis) "\n.br"
}

kind == "option" || kind == "command" {
    section(kind == "option" ? "OPTIONS" : "COMMANDS")
    print ".TP\n\\fB" roff(word) "\\fR" (value ? " \\fI" roff(value) "\\fR" : "") "\n" roff(meaning)
    listed = 1
}

kind == "text" {
    section(listed ? "NOTES" : "DESCRIPTION")
    sub(/^ +/, "")
    print roff($0)
}

{ last = kind }

END {
    print ".SH SEE ALSO"
    count = split(others, other, " ")
    for (i = 1; i <= count; i++)
        print ".BR " roff(other[i]) " (1),"
    print ".BR sandpool.yaml (5)"
}
