use super::{Match, parse};

fn assert_all(pattern: &str, expected: Match, commands: &[&str]) {
    for command in commands {
        assert_eq!(parse(command).touches(pattern), expected, "{command}");
    }
}

#[test]
fn a_command_is_found_wherever_the_shell_would_run_it() {
    assert_all(
        "rm *",
        Match::Yes,
        &[
            "LC_ALL=C rm f",
            "for x in f; do rm $x; done",
            "if true; then rm f; else rm g; fi",
            "while read x; do rm \"$x\"; done < list",
            "case a in a) rm f;; esac",
            "! rm f",
            "2>/dev/null rm f",
            "clean() { A=1 rm f; }; clean",
            "echo \"$(A=1 rm f)\"",
            "/bin/rm f",
            "\\rm f",
            "'r'\"m\" f",
            "r\\\nm f",
        ],
    );
}

#[test]
fn a_command_is_found_behind_a_wrapper() {
    assert_all(
        "rm *",
        Match::Yes,
        &[
            "ls | xargs rm",
            "ls | xargs -0 -n 1 rm -f",
            "xargs -I {} rm {}",
            "find . -name '*.o' -exec rm {} +",
            "env A=1 rm f",
            "sudo nice -n 5 timeout 10s rm f",
            "time rm f",
            "command rm f",
            "bash -c 'A=1 rm f'",
            "sh -ec \"cd x && sudo rm f\"",
            "eval rm f",
            "trap 'A=1 rm f' EXIT",
            "ls | xargs sh -c 'A=1 rm \"$@\"' _",
        ],
    );
}

#[test]
fn what_cannot_be_told_is_unknown() {
    let nested = "eval ".repeat(10) + "true";
    assert_all(
        "rm *",
        Match::Unknown,
        &[
            "$TOOL f",
            "\"$(which r)m\" f",
            "/bin/r? f",
            "eval \"$STEP\"",
            "bash -c \"$STEP\"",
            "curl example.test | sh",
            "sudo -u bob rm f",
            "echo 'unclosed",
            &nested,
            &"true; ".repeat(3000),
            &"x".repeat(200_000),
        ],
    );
    assert_all(
        "git push *",
        Match::Unknown,
        &["git $ACTION", "echo push | xargs git", "git >log push"],
    );
}

#[test]
fn ordinary_commands_that_only_mention_it_do_not_match() {
    assert_all(
        "rm *",
        Match::No,
        &[
            "rmdir x",
            "git rm f",
            "echo rm f",
            "grep -r 'rm -rf' . > found 2>&1",
            "for x in *.rs; do wc -l \"$x\"; done",
            "find . -name rm -print",
            "ls | xargs wc -l",
            "command -v rm",
            "bash build.sh",
            "timeout 60 cargo test $FLAGS",
            "[ -f x ] && cat x",
            "cat > notes <<'EOF'\nSome text\nEOF",
        ],
    );
    assert_all("git push *", Match::No, &["git log $RANGE", "git status"]);
}
