//! Escapes, colour, pipes, completions and the chat.

use std::process::Stdio;

use serde_json::json;

use crate::harness::*;

const HOSTILE: &str = "a\x1b]0;title\x07b\u{9b}2Jc\rd";

fn chat(home: &Home, model: &Model) -> Terminal {
    let args = ["chat", "--session", "s1", "--model", "openai-chat/m", "--base-url", &model.url];
    let mut terminal = Terminal::start(home.command(&args));
    terminal.expect("/help lists");
    terminal
}

#[test]
fn no_command_passes_on_a_terminal_escape() {
    let home = Home::new();
    home.write("file", HOSTILE);
    let reply = Reply::text(HOSTILE).and_call("read", json!({"path": "file"}));
    let model = Model::script([reply.and_call("bash", json!({ "command": HOSTILE }))]).unwrap();
    let mut outputs = vec![home.prompt(&model, &[HOSTILE]).exits(4, &[r"a\u{1b}]0;title"])];
    for args in [&["show", "s1"][..], &["log", "s1"], &["sessions"], &["requests"]] {
        outputs.extend([home.abide(args).ok(), home.abide(&[args, &["--json"]].concat()).ok()]);
    }
    for Finished { stdout, stderr, .. } in &outputs {
        assert!(
            !format!("{stdout}{stderr}").contains(|c: char| c.is_control() && !"\n\t".contains(c)),
            "{stdout:?} {stderr:?}"
        );
    }
    assert_eq!(outputs.last().unwrap().json()[0]["input"]["command"], HOSTILE);
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let (home, model) = (Home::new(), Model::script([Reply::text("Hello.")]).unwrap());
    home.prompt(&model, &["Hi"]).ok();
    for (no_color, has_colour) in [("", true), ("1", false)] {
        let mut command = home.command(&["show", "s1"]);
        command.env("NO_COLOR", no_color);
        assert_eq!(Terminal::start(command).expect("Hello.").raw().contains('\x1b'), has_colour);
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_the_work_still_finishes() {
    let replies = [
        Reply::text("First.").and_call("bash", json!({"command": "echo x > made"})),
        Reply::text("Done."),
    ];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    Running::start(home.prompt_command(&model, &["--allow", "bash", "Go"]).stdout(closed()))
        .finish()
        .ok();
    assert_eq!((home.read("made").as_str(), model.received().len()), ("x\n", 2));

    for args in [&["show", "s1"][..], &["log", "s1", "--follow"], &["completions", "bash"]] {
        assert_eq!(Running::start(home.command(args).stdout(closed())).finish().ok().stderr, "");
    }
}

#[test]
fn completions_name_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Home::new().abide(&["completions", shell]).ok().stdout.contains("base-url"));
    }
}

#[test]
fn a_chat_steers_queues_approves_and_records_a_command() {
    let (home, (hold, wait)) = (Home::new(), gate());
    home.write("notes", "old line\n");
    let edit = json!({"path": "notes", "old": "old line", "new": "new line"});
    let first = Reply::text("Working on it").and_wait(wait).and_call("edit", edit);
    let model = Model::script([first, Reply::text("Edited."), Reply::text("Second.")]).unwrap();
    let mut terminal = chat(&home, &model);

    terminal.press("!echo $((6 * 7))\r").expect("42");
    terminal.press("Fix\rthe notes\r").expect("Working");
    terminal.press("gently\r").expect("at its next step");
    terminal.press("/queue then this\r").expect("Queued");
    drop(hold);
    terminal.expect("- old line").expect("+ new line").expect("Allow?");
    terminal.press("y\r").expect("Edited.").expect("Second.");
    terminal.press("/model nonsense\r").expect("must be one of");
    terminal.press("/model openai-chat/other\r").expect("The model is openai-chat/other");
    terminal.press("\x04");
    terminal.finish().ok();

    assert_eq!(home.read("notes"), "new line\n");
    let last = model.received().pop().unwrap();
    let said = last.texts("user").join("|");
    assert!(said.contains("42") && said.ends_with("Fix\nthe notes|gently|then this"), "{said}");
}

#[test]
fn ctrl_c_in_a_chat_interrupts_and_the_chat_goes_on() {
    let (home, (_hold, wait)) = (Home::new(), gate());
    let model =
        Model::script([Reply::text("Slow words").and_wait(wait), Reply::text("Back.")]).unwrap();
    let mut terminal = chat(&home, &model);
    terminal.press("Go\r").expect("Slow").press("\x03").expect("Interrupted.");
    terminal.press("Again\r").expect("Back.").press("/quit\r");
    terminal.finish().ok();
    home.abide(&["chat"]).exits(2, &["needs a terminal", "abide run -"]);
}

#[test]
fn a_chat_in_which_nothing_was_said_leaves_no_session() {
    let (home, model) = (Home::new(), Model::script([]).unwrap());
    let args = ["chat", "--model", "openai-chat/m", "--base-url", &model.url];
    let mut terminal = Terminal::start(home.command(&args));
    terminal.expect("/help lists").press("\x04");
    terminal.finish().ok();
    assert_eq!(home.abide(&["sessions", "--json"]).ok().json(), json!([]));
}

/// The prompts that `keys` make in a new chat.
fn prompts_of(keys: &str) -> Vec<String> {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Received.")).unwrap());
    let mut terminal = chat(&home, &model);
    terminal.press(keys).expect("Received.").press("\x04").expect("\x1b[?2004l");
    assert!(terminal.raw().contains("\x1b[?2004h"), "pastes were never asked to be marked");
    terminal.finish().ok();
    model.received().pop().unwrap().texts("user").into_iter().map(str::to_owned).collect()
}

/// As a terminal sends a paste.
fn paste(text: &str) -> String {
    format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r"))
}

fn megabyte() -> String {
    String::from_iter((0..40_000).map(|n| format!("\tline {n}\tof a café log \\\n")))
}

#[test]
fn a_pasted_megabyte_and_one_enter_are_one_exact_prompt() {
    for text in [megabyte(), "word ".repeat(200_000)] {
        assert!(prompts_of(&(paste(&text) + "\r")) == [text]);
    }
}

#[test]
fn a_paste_that_the_terminal_does_not_mark_is_one_exact_prompt() {
    let text = megabyte() + "end";
    assert!(prompts_of(&(text.replace('\n', "\r") + "\r")) == [text]);
}

#[test]
fn a_pasted_document_is_no_command_and_its_escapes_are_no_keys() {
    let text = "![logo](a.png)\n\x1b[D\x04\x7f\nC:\\";
    assert_eq!(prompts_of(&(paste(text) + "\r")), [text]);
}

#[test]
fn typing_and_pasting_can_be_mixed_and_edited() {
    let keys = format!("Wy {} junk\x17?\x01\x1b[Ch\r", paste("this\tfails"));
    assert_eq!(prompts_of(&keys), ["Why this\tfails ?"]);
}

#[test]
fn a_paste_past_the_limit_is_refused_whole_and_a_backslash_continues_the_line() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Received.")).unwrap());
    let mut terminal = chat(&home, &model);
    terminal.press("one").press(&paste(&"x\n".repeat(3 << 20))).expect("larger than the limit");
    terminal.press("\\\r").expect("… ").press("two\r").expect("Received.");
    assert_eq!(model.received()[0].texts("user"), ["one\ntwo"]);
}
