# The notes, one to a line: id, title and body, with tabs between.
: "${NOTES_FILE:=data/notes.tsv}"

list_notes() {
    cat "$NOTES_FILE"
}

# add_note TITLE BODY prints the new note's id.
add_note() {
    id=$(awk 'END { print NR + 1 }' "$NOTES_FILE")
    printf '%s\t%s\t%s\n' "$id" "$(one_line "$1")" "$(one_line "$2")" >>"$NOTES_FILE"
    echo "$id"
}

one_line() {
    printf '%s' "$1" | tr '\t\r\n' '   '
}
