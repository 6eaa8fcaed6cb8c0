# Runs every tests/*_test.sh, each with an empty notes file of its own: sh tests/run.sh
set -u

NOTES_FILE=${TMPDIR:-/tmp}/notes-test-$$
export NOTES_FILE
trap 'rm -f "$NOTES_FILE"' EXIT
passed=0 failed=0

# expect WHAT ACTUAL PART passes if ACTUAL contains PART.
expect() {
    case "$2" in
    *"$3"*)
        passed=$((passed + 1))
        echo "ok    $1"
        ;;
    *)
        failed=$((failed + 1))
        printf 'FAIL  %s\n  wanted: %s\n  got: %s\n' "$1" "$3" "$2"
        ;;
    esac
}

api() {
    sh api/serve.sh "$@"
}

for file in tests/*_test.sh; do
    rm -f "$NOTES_FILE"
    (set -C && : >"$NOTES_FILE") || exit 1
    . "./$file"
done
echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
