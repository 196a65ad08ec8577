#compdef sandpool

# CONTEXT|WORD|VALUE|MEANING
local table="$(<<'WORDS'
@WORDS@
WORDS
)"
local after place word value meaning
local -a options actions

while ((CURRENT > 2)) && [[ $table == *$'\n'"${after:+$after }$words[2]|"* ]]; do
    after=${after:+$after }$words[2]
    shift words
    ((CURRENT--))
done

while IFS='|' read -r place word value meaning; do
    [[ $place == "$after" ]] || continue
    if [[ $word != -* ]]; then
        actions+=("$word:$meaning")
        continue
    fi
    word="*${word}[${meaning//\]/\\]}]"
    case $value in
    '') options+=("$word") ;;
    FILE | PATH) options+=("${word}:${value}:_files") ;;
    DIR) options+=("${word}:${value}:_files -/") ;;
    *) options+=("${word}:${value//:/\\:}: ") ;;
    esac
done <<<"$table"

if ((CURRENT == 2 && $#actions)) && [[ $PREFIX != -* ]] && _describe command actions; then
    return 0
fi
_arguments $options '*:file:_files'
