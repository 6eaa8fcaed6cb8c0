#!/usr/bin/env bash
# Stands first on PATH for cargo, python or node, and has the real one name its tests.
name=${0##*/}
folder=${0%/bin/*}
others=${PATH//"$folder/bin:"/}
program=$(PATH=$others command -v "$name")
runs_tests='^([+-][^ ]+ )*(test|t|nextest run) '

case $name in
    cargo)
        # Quiet tests have no names, and a failure must not hide the tests after it.
        if [[ "$* " =~ $runs_tests ]]; then
            words=()
            [[ "$* " =~ \ --(no-fail-fast|fail-fast|max-fail|n?ff|no-run)[\ =] ]] || go_on=--no-fail-fast
            for word; do
                [[ $word == -q || $word == --quiet ]] || words+=("$word")
                if [[ ${go_on-} && $word =~ ^(test|t|run)$ ]]; then
                    words+=("$go_on")
                    go_on=
                fi
            done
            set -- "${words[@]}"
        fi
        PATH=$others
        ;;
    node)
        # npm's scripts must find this file too, but a version manager that comes back to it must not.
        [[ ${WITHY_SHIM-} == "$$" ]] && PATH=$others
        export WITHY_SHIM=$$ NODE_OPTIONS="${NODE_OPTIONS-} --require \"$folder/reporter.cjs\""
        ;;
    *)
        export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
        PATH=$others
        ;;
esac
exec "$program" "$@"
