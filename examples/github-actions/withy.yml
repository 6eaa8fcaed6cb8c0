# Copy this to .github/workflows/, and withy-pr.sh to .github/. Add ANTHROPIC_API_KEY to the repository's secrets, and
# WITHY_GIT_URL, the address of withy's source, to its variables. Allow Actions to create pull requests.
name: withy

on:
  workflow_dispatch:
    inputs:
      goal:
        description: What you want
        required: true
      max_tokens:
        description: The run pauses after this many tokens in all
        default: "5000000"
      resume:
        description: To go on with a paused run, the id of the workflow run that kept it

permissions:
  actions: read
  contents: write
  pull-requests: write

jobs:
  withy:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0

      # Install your project's own toolchain here too.
      - name: Install withy
        env:
          SOURCE: ${{ vars.WITHY_GIT_URL }}
        run: |
          cargo install --locked --git "$SOURCE" withy
          git config --global user.name withy
          git config --global user.email withy@example.invalid
          mkdir -m 700 "$RUNNER_TEMP/withy"
          echo "WITHY_HOME=$RUNNER_TEMP/withy" >> "$GITHUB_ENV"

      - if: inputs.resume
        uses: actions/download-artifact@v4
        with:
          name: withy-state
          path: ${{ runner.temp }}
          run-id: ${{ inputs.resume }}
          github-token: ${{ github.token }}

      - if: inputs.resume
        run: tar -xzf "$RUNNER_TEMP/withy-state.tar.gz" -C "$WITHY_HOME"

      - id: run
        name: Run, and open a pull request
        env:
          GOAL: ${{ inputs.goal }}
          MAX_TOKENS: ${{ inputs.max_tokens }}
          RESUME: ${{ inputs.resume }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
        run: sh .github/withy-pr.sh

      # The state has the agents' transcripts and work, and no key. Worktrees are made again from their snapshots.
      - if: always() && steps.run.outputs.paused
        name: Pack a paused run
        run: |
          flock --wait 60 "$WITHY_HOME/coordinator.lock" true
          tar -czf "$RUNNER_TEMP/withy-state.tar.gz" -C "$WITHY_HOME" --exclude=./worktrees --exclude=./reserve .

      - if: always() && steps.run.outputs.paused
        uses: actions/upload-artifact@v4
        with:
          name: withy-state
          path: ${{ runner.temp }}/withy-state.tar.gz
          retention-days: 14
