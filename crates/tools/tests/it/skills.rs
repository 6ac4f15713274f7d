use std::os::unix::fs::symlink;

use abide_tools::Skills;

use crate::{harness::Session, sources::read};

fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\nallowed-tools: bash\n---\nThe BODY\n")
}

#[test]
fn skills_are_listed_without_their_bodies_and_the_nearer_one_counts() {
    let session = Session::new();
    let skills = Skills::new().folder(session.path("../user"));
    assert_eq!(read(&skills, &session), None);
    session.put(".agents/skills/pdf/SKILL.md", skill("pdf", "The project's"));
    session.put(".claude/skills/café/SKILL.md", "---\ndescription: >\n  Two\n  lines\n---");
    session.put("../user/pdf/SKILL.md", skill("pdf", "The user's"));
    session.put("../user/mail/SKILL.md", skill("mail", "Write mail"));
    session.put("../user/README.md", "No skill");

    let text = read(&skills, &session).unwrap();

    let parent = session.directory().parent().unwrap();
    let lines =
        Vec::from_iter(text.lines().skip(2).map(|it| it.replace(parent.to_str().unwrap(), "")));
    assert_eq!(
        lines,
        [
            "- pdf: The project's (/work/.agents/skills/pdf/SKILL.md)",
            "- café: Two lines (/work/.claude/skills/café/SKILL.md)",
            "- mail: Write mail (/user/mail/SKILL.md)",
        ]
    );
    assert_eq!(skills.roots(session.directory()).unwrap(), [parent.join("user/mail")]);
}

#[test]
fn a_skill_reads_the_same_however_it_was_saved() {
    let session = Session::new();
    let listed = |text: String| {
        session.put(".agents/skills/a/SKILL.md", text);
        read(&Skills::new(), &session)
    };
    let clean = skill("a", "Déjà vu");
    let expected = listed(clean.clone());
    for variant in
        [clean.replace('\n', "\r\n"), clean.replace('\n', "\r"), format!("\u{feff}\n{clean}")]
    {
        assert_eq!(listed(variant), expected);
    }
}

#[test]
fn a_broken_skill_is_named_and_a_link_reveals_nothing_outside_the_project() {
    let session = Session::new();
    session.put(".agents/skills/bare/SKILL.md", "No front matter");
    session.put(".agents/skills/vague/SKILL.md", "---\nname: vague\n---");
    session.put(".agents/skills/file/other", "");
    session.put("../private/SKILL.md", skill("private", "SECRET"));
    symlink(session.path("../private"), session.path(".agents/skills/folder")).unwrap();
    symlink(session.path("../private/SKILL.md"), session.path(".agents/skills/file/SKILL.md"))
        .unwrap();

    let text = read(&Skills::new(), &session).unwrap();

    assert!(
        text.contains("two lines of `---`") && text.contains("missing field `description`"),
        "{text}"
    );
    assert!(text.matches("outside the project").count() == 2 && !text.contains("SECRET"), "{text}");
    assert!(Skills::new().roots(session.directory()).unwrap().is_empty());
}
