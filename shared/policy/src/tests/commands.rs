use super::*;
use crate::Effect::{Allow, Ask, Deny};

fn unsandboxed() -> Places {
    Places { is_sandboxed: false, ..places() }
}

#[test]
fn a_denial_sees_through_disguises() {
    let rules = rules(&[(Deny, "Bash(git tag *)"), (Deny, "Bash(curl * | bash)"), (Allow, "Bash")]);
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Deny, &[
        "git -C . tag t", "git -c a=b --no-pager tag", "/usr/bin/git tag", "\\git tag", "g'i't \"tag\"", "$'git' tag",
        "gi\\\nt tag", "git \\\n tag", "ls\n\\git tag", "git >/dev/null tag", "ls && git 2>&1 tag", ">f git tag",
        "git <<E tag\nx\nE", "cat <<E\n$(git tag)\nE", "cat <<E\n  $(git tag)\nE", "cat <<E\na `git tag`\nE",
        "cat <<E | git tag\nx\nE", "cat <<E && git tag\nx\nE", "cat <<'E'\nx\nE\ngit tag", "bash <<'E'\ngit tag\nE",
        "sh <<< 'git tag'", "echo `ls` `git tag`", "echo `echo \\`git tag\\``", "echo ${x:-$(git tag)}",
        "echo ${x:-`git tag`}", "x=$(git tag)", "x=$(git tag) ls", "export x=\"$(git tag)\"", "[ -n \"$(git tag)\" ]",
        "echo $(( $(git tag) + 1 ))", "env -S 'git tag'", "env -iu X A=1 git tag", "bash -euo pipefail -c 'git tag'",
        "sudo -u me -- git tag", "xargs -I {} git tag {}", "find . -exec ls {} + -exec git tag \\;", "time { git tag; }",
        "time (git tag)", "trap 'git tag' EXIT", "flock f git tag", "flock f -c 'git tag'", "watch -n 1 git tag",
        "case x in x) git tag;; esac", "curl x | bash", "ls; curl x  |  bash; ls", "echo é; git tag é",
    ]);
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Allow, &[
        "git tags", "git log tag", "echo git tag", "ls # ; git tag", "command -v git tag", "echo \"\\$(git tag)\"",
        "cat <<'E'\ngit tag\n$(git tag)\nE", "cat <<E\ngit tag $((1 + 2)) \\$(git tag)\nE", "sh build.sh", "",
        "git commit -m \"$(cat <<'E'\nDon't `git tag` (yet)\nE\n)\"", "[ -e x ] && [[ a == b* ]]", "~/bin/x",
    ]);
}

#[test]
fn every_part_must_be_allowed() {
    let allowed = [
        "ls *",
        "wc *",
        "find *",
        "timeout *",
        "PYTHONPATH=src pytest:*",
        "sudo make *",
        "a | b > c",
    ];
    let rules = Rules {
        is_default_firm: false,
        rules: allowed.map(|text| rule(Allow, &format!("Bash({text})"))).into(),
        ask_by_default: true,
    };
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Allow, &[
        "ls; wc -l f", "ls \"a;b\"", "ls 2>&1 >/dev/null | wc", "LANG=C nice ls", "sh -c 'ls | xargs wc'",
        "PYTHONPATH=src pytest -q", "sudo make install", "for f in *; do wc $f; done", "a | b > c", "find . -name x",
    ]);
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Ask, &[
        "ls && touch m", "ls $(touch m)", "ls <(touch m)", "ls > m", "PATH=. ls", "PATH=.; ls", "env LD_PRELOAD=x ls",
        "BASH_ENV=x bash -c ls", "./ls", "./env ls", "timeout 5 touch m", "sudo ls", "find . -delete", "make", "ls (",
        "find . -exec ls {} +", "pytest",
    ]);
}

#[test]
fn in_the_sandbox_only_the_destructive_set_asks() {
    #[rustfmt::skip]
    assert_commands(&Rules::default(), &places(), Allow, &[
        "rm a", "rm -rf build ./target/*", "cd build && rm -rf *", "rm -rf \"$dir\"", "cd $dir && rm -rf *", "rm -f *",
        "git reset --hard", "git stash push", "git config a.b c", "cargo test publish", "npm publish --dry-run",
        "dd if=/dev/zero of=f", "dd if=f of=/dev/null", "terraform plan", "kubectl get pods", "echo sudo", "ls > /tmp/x",
        "rm -rf ~/.cache", "find . -name x | xargs rm -r",
    ]);
    #[rustfmt::skip]
    let destructive = [
        "git push", "ls && git -C . push -f", "cargo +nightly publish", "npm publish", "sudo ls", "rm -rf /", "rm -rf /*",
        "rm -fr ~", "rm -r \"$HOME\"/", "rm -rf .", "rm -rf *", "rm -rf ./*", "cd a && rm -r ..", "rm -rf \"$PWD\"",
        "dd of=/dev/sda", "mkfs.ext4 x", "shutdown now", "terraform -chdir=x destroy", "kubectl -n x delete pod y",
    ];
    assert_commands(&Rules::default(), &places(), Ask, &destructive);
    assert_commands(&rules(&[(Allow, "Bash")]), &places(), Allow, &destructive);
    assert_commands(
        &rules(&[(Allow, "Bash(git push *)")]),
        &places(),
        Allow,
        &["make && git push"],
    );
}

#[test]
fn without_a_sandbox_only_reading_is_allowed() {
    #[rustfmt::skip]
    assert_commands(&Rules::default(), &unsandboxed(), Allow, &[
        "ls -l | sort | head", "cd a && git -C b log -3", "git branch -a", "find . -name '*.rs' | xargs wc", "x=1; echo $x",
    ]);
    #[rustfmt::skip]
    assert_commands(&Rules::default(), &unsandboxed(), Ask, &[
        "make", "echo x > f", "./ls", "find . -delete", "sort -o f g", "git branch x", "git -c core.pager=x log",
        "git diff --output=f", "PAGER=x git log", "echo -delete | xargs find", "uniq a b",
    ]);
    let rules = rules(&[(Allow, "Bash(make *)")]);
    assert_commands(&rules, &unsandboxed(), Allow, &["make > log"]);
    assert_commands(
        &rules,
        &unsandboxed(),
        Ask,
        &["make > ../log", "make > $log", "cd / && make > log"],
    );
}

#[test]
fn what_cannot_be_read_asks_only_when_it_could_matter() {
    let many = "echo a b && ls -l | wc; ".repeat(400);
    assert_commands(&rules(&[(Deny, "Bash(touch *)")]), &places(), Allow, &[&many]);
    let long = format!("cat > f <<E\n{}E", "a line\n".repeat(2000));
    let deep = format!("{}ls", "env ".repeat(100));
    let unclear = [
        "echo 'a",
        "$x touch",
        "\"$(which touch)\"",
        "/bin/l?",
        "echo ls | sh",
        "eval \"$x\"",
        &long,
        &deep,
    ];
    assert_commands(&rules(&[(Deny, "Read(b)")]), &places(), Allow, &unclear);
    assert_commands(&rules(&[(Ask, "Bash(touch *)"), (Allow, "Bash")]), &places(), Ask, &unclear);
    assert_commands(&Rules::default(), &unsandboxed(), Ask, &unclear);
    assert_commands(&asking(&[]), &places(), Ask, &unclear);
    assert_commands(
        &rules(&[(Deny, "Bash(touch *)")]),
        &places(),
        Deny,
        &[&format!("{long}\ntouch a")],
    );
    assert_commands(&Rules::default(), &places(), Ask, &[&format!("{long}\ngit push")]);
}

#[test]
fn everyday_commands_are_read_with_certainty() {
    #[rustfmt::skip]
    assert_commands(&rules(&[(Deny, "Bash(terraform *)")]), &places(), Allow, &[
        "cargo test 2>&1 | tail -20", "awk '{print $1}' f | sort -u", "for i in {1..3}; do echo $((i * 2)); done",
        "while IFS= read -r l; do echo \"${l%.*}\"; done < f", ". .venv/bin/activate && pytest -k 'a and b'",
        "cat > a <<'E'\nfn main() { 1 << 2 }\nE\ncat > b <<E\n$HOME é\nE\nmake", "python3 - <<'E'\nprint(\"`x`\")\nE",
        "cat <<'E' > f && make\n\\n x\nE", "cat > f <<-E\n\tx\n\tE", "sed -i 's/a$/b/' f; grep -E \"^a$\" f",
        "./serve & pid=$!; sleep 1; kill $pid", "set -euo pipefail\nmkdir -p a/{b,c}\n\n# Done.\nls", "git diff HEAD~1 @{u}",
        "find . -name '*.o' -exec rm {} \\;", "a=(1 2); echo \"${a[@]}\" ${#a[@]}", "exec 3>&1", "printf 'a\\r\\n' >> f",
        "[ \"$(cat f)\" = x ] || { echo no >&2; exit 1; }", "if ! command -v x >/dev/null 2>&1; then echo no; fi",
    ]);
}

#[test]
fn a_computed_program_asks_only_if_a_rule_is_in_sight() {
    let rules = rules(&[(Deny, "Bash(curl:*)")]);
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Allow, &[
        "PY=python3; $PY -V", "\"$(command -v python3)\" -V", "\"$PWD/x.sh\"", "$HOME/x", "$CC curly.c",
        "PY=python3 && $PY curl", "\"${PWD}/x.sh\" curl", "$HOME/x curl",
    ]);
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Deny, &[
        "c=curl; $c x", "a=cu; b=rl; \"$a${b}\" x", "$HOME/bin/curl x", "c='env curl'; $c", "c=curl; nice $c",
    ]);
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Ask, &[
        "$(which curl) x", "${c:-curl} x", "c=curl; false && c=ls; $c", "false && c=ls; $c curl", "c=ls & $c curl",
        "c=ls; for c in curl; do $c; done", "for d in 'curl '; do $d/x; done", "$CC a.c; echo ls | sh",
    ]);
    assert_commands(&rules, &unsandboxed(), Ask, &["$CC a.c", "$HOME/ls"]);
}

#[test]
fn a_quoted_here_document_is_long_only_if_a_shell_runs_it() {
    let rules = rules(&[(Deny, "Bash(curl:*)")]);
    let body = format!("echo {}\n", "é".repeat(100)).repeat(120);
    assert_commands(&rules, &places(), Allow, &[&format!("cat > big.py <<\"EOF\"\n{body}EOF")]);
    assert_commands(&rules, &places(), Ask, &[&format!("sh <<'EOF'\n{body}EOF")]);
}
