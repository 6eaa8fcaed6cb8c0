# Copy this to .github/workflows/. Add two secrets: ANTHROPIC_API_KEY, and WITHY_FORGE_TOKEN, the token of an account that
# may write here (a workflow's own token would start no CI). Set the variable WITHY_ARCHIVE to the URL of a release's archive.
name: withy

on:
  issues: { types: [labeled] }
  pull_request_review: { types: [submitted] }

permissions: { contents: read }
concurrency: withy-${{ github.event.issue.number || github.event.pull_request.number }}

jobs:
  withy:
    if: github.event.label.name == 'withy' || startsWith(github.event.pull_request.head.ref, 'withy/')
    runs-on: ubuntu-24.04
    env:
      URL: ${{ github.event.issue.html_url || github.event.pull_request.html_url }}
      ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      GH_TOKEN: ${{ secrets.WITHY_FORGE_TOKEN }}
      ARCHIVE: ${{ vars.WITHY_ARCHIVE }}
    steps:
      # The default branch, so that the settings that are trusted are never a pull request's.
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.repository.default_branch }}
          fetch-depth: 0
          persist-credentials: false
      # Install your project's own toolchain here too.
      - run: |
          curl -fsSL "$ARCHIVE" | sudo tar -xz -C /usr/local/bin --strip-components=1 --wildcards '*/withy'
          gh auth setup-git
      - if: github.event.issue
        run: withy run "$URL" --pr --yes --trust --max-usd 10
      - if: github.event.pull_request
        run: withy follow "$URL" --once --trust --max-usd 10
