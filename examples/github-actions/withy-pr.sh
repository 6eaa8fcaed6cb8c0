#!/bin/sh
# Runs $GOAL, or resumes a run if $RESUME is set, and opens a pull request of what landed. It exits as withy did.
set -eu

status=0
set -- ${MAX_TOKENS:+--max-tokens "$MAX_TOKENS"} --yes --trust --json
if [ -n "${RESUME:-}" ]; then
    result=$(withy resume last "$@") || status=$?
else
    result=$(withy run --branch "withy/$GITHUB_RUN_ID" "$@" -- "$GOAL") || status=$?
fi
printf '%s\n' "$result"

case $status in
0) draft= ;;
1) draft=--draft ;;
3)
    echo paused=true >>"$GITHUB_OUTPUT"
    exit 3
    ;;
*) exit "$status" ;;
esac

branch=$(git for-each-ref --format='%(refname:short)' refs/heads/withy/)
if [ -z "$branch" ] || git merge-base --is-ancestor "$branch" HEAD; then
    echo "Nothing landed, so there is no pull request." >&2
    exit "$status"
fi
title=$(printf '%s\n' "$GOAL" | head -n 1 | cut -c 1-200)
git push origin "$branch"
withy report --format markdown |
    gh pr create --base "$GITHUB_REF_NAME" --head "$branch" --title="$title" --body-file - $draft
exit "$status"
