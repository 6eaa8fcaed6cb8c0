# Answers one request with a CGI response: sh api/serve.sh METHOD PATH [TITLE BODY]
set -eu
. api/store.sh

# respond STATUS CONTENT_TYPE
respond() {
    printf 'Status: %s\nContent-Type: %s\n\n' "$1" "$2"
}

case "$1 $2" in
"GET /notes")
    respond 200 text/tab-separated-values
    list_notes
    ;;
"POST /notes")
    respond 201 text/plain
    add_note "$3" "$4"
    ;;
*)
    respond 404 text/plain
    echo "No such route."
    ;;
esac
