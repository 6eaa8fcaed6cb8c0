# Runs every tests/*_test.sh, each with an empty notes file of its own: sh tests/run.sh
# It prints TAP, from which withy learns how each test ended.
set -u

NOTES_FILE=${TMPDIR:-/tmp}/notes-test-$$
export NOTES_FILE
trap 'rm -f "$NOTES_FILE"' EXIT
count=0 passed=0 failed=0

# expect WHAT ACTUAL PART passes if ACTUAL contains PART.
expect() {
    count=$((count + 1))
    case "$2" in
    *"$3"*)
        passed=$((passed + 1))
        echo "ok $count - $1"
        ;;
    *)
        failed=$((failed + 1))
        echo "not ok $count - $1"
        printf 'wanted: %s\ngot: %s\n' "$3" "$2" | sed 's/^/#   /'
        ;;
    esac
}

# skip, in place of expect, leaves a test out.
skip() {
    count=$((count + 1))
    echo "ok $count - $1 # SKIP"
}

echo "TAP version 13"
for file in tests/*_test.sh; do
    rm -f "$NOTES_FILE"
    (set -C && : >"$NOTES_FILE") || exit 1
    . "./$file"
done
echo "1..$count"
echo "# $passed passed, $failed failed"
[ "$failed" -eq 0 ]
