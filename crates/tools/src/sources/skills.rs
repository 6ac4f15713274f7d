use std::{
    collections::BTreeSet,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use abide_domain::ports::{BoxError, ContextSource};
use abide_schema::Profile;
use async_trait::async_trait;
use serde::Deserialize;

use super::project::{Project, read_text};

/// Where a project keeps its skills.
const PROJECT_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
const FILE: &str = "SKILL.md";
const MAX_SKILLS: usize = 200;
/// How many entries of one folder are looked at.
const MAX_ENTRIES: usize = 2000;
const MAX_HEADER_BYTES: usize = 16 << 10;
const MAX_NAME_CHARACTERS: usize = 64;
const MAX_DESCRIPTION_CHARACTERS: usize = 1024;

const INTRODUCTION: &str = "These skills are available. When a task fits one, first read its file \
    with `read` and follow it. Paths in a skill are relative to its folder.";

/// Lists skills for the model: each folder's `SKILL.md`, by its name, description and path. The model
/// reads one when it needs it. A skill is only text, and grants no permission.
///
/// A project's skills are in `.agents/skills` or `.claude/skills`, in the session's directory or
/// above it in its git repository. Of two with one name, the nearer one counts.
#[derive(Debug, Clone, Default)]
pub struct Skills {
    user_folders: Vec<PathBuf>,
}

/// The part of a skill's front matter that matters here.
#[derive(Deserialize)]
struct Header {
    name: Option<String>,
    description: String,
}

struct Skill {
    /// With every link resolved.
    folder: PathBuf,
    /// Its name and description.
    summary: io::Result<(String, String)>,
}

impl Skills {
    /// The source, with the project's skills alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the skills in the folders of `folder`, after the project's. It need not exist.
    #[must_use]
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.user_folders.push(folder.into());
        self
    }

    /// The folders of the skills that are outside `directory`. Give each to
    /// [`Builtins::read_only`](crate::Builtins::read_only), so that the model can read it.
    pub fn roots(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let project = Project::of(directory)?;
        let skills = self.find(Some(&project)).into_iter().filter(|skill| skill.summary.is_ok());
        Ok(skills
            .map(|skill| skill.folder)
            .filter(|it| !it.starts_with(&project.directory))
            .collect())
    }

    fn find(&self, project: Option<&Project>) -> Vec<Skill> {
        let in_project = project.into_iter().flat_map(|project| {
            let folders =
                project.folders().flat_map(|it| PROJECT_FOLDERS.map(|name| it.join(name)));
            folders.map(|folder| (folder, Some(project.root.as_path())))
        });
        let folders = in_project.chain(self.user_folders.iter().map(|it| (it.clone(), None)));
        let mut names = BTreeSet::new();
        folders
            .flat_map(|(folder, root)| skills_in(&folder, root))
            .filter(|skill| {
                skill.summary.as_ref().map_or(true, |(name, _)| names.insert(name.clone()))
            })
            .take(MAX_SKILLS + 1)
            .collect()
    }
}

#[async_trait]
impl ContextSource for Skills {
    fn key(&self) -> &str {
        "skills"
    }

    async fn read(&self, session: &Profile) -> Result<Option<String>, BoxError> {
        let project = session.setup.directory.as_deref().map(|directory| {
            Project::of(directory)
                .map_err(|error| format!("cannot read {}: {error}", directory.display()))
        });
        let skills = self.find(project.transpose()?.as_ref());
        let mut lines = Vec::from_iter(skills.iter().take(MAX_SKILLS).map(Skill::line));
        if skills.len() > MAX_SKILLS {
            lines.push(format!("[only the first {MAX_SKILLS} are listed]"));
        }
        Ok((!lines.is_empty()).then(|| format!("{INTRODUCTION}\n\n{}", lines.join("\n"))))
    }
}

impl Skill {
    /// A broken skill is named with its fault, so that the model can tell the user.
    fn line(&self) -> String {
        let path = self.folder.join(FILE).to_string_lossy().replace('\n', "\\n");
        match &self.summary {
            Ok((name, description)) => format!("- {name}: {description} ({path})"),
            Err(fault) => {
                let fault = one_line(&fault.to_string(), MAX_DESCRIPTION_CHARACTERS);
                format!("- [{path} cannot be used: {fault}]")
            }
        }
    }
}

/// A project's skills must be inside its `root`. The user's own can be linked from anywhere.
fn skills_in<'a>(folder: &Path, root: Option<&'a Path>) -> impl Iterator<Item = Skill> + use<'a> {
    let entries = fs::read_dir(folder).and_then(|entries| {
        entries
            .take(MAX_ENTRIES)
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<BTreeSet<_>>>()
    });
    let (entries, unreadable) = match entries {
        Ok(entries) => (entries, None),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            (BTreeSet::new(), None)
        }
        Err(error) => {
            (BTreeSet::new(), Some(Skill { folder: folder.join("*"), summary: Err(error) }))
        }
    };
    let skills = entries.into_iter().filter(|it| it.join(FILE).exists()).map(move |given| {
        match given.canonicalize() {
            Ok(real) if root.is_some_and(|root| !real.starts_with(root)) => {
                let summary = Err(io::Error::other("it links to a folder outside the project"));
                Skill { folder: given, summary }
            }
            Ok(real) => Skill { summary: summarize(&real, root), folder: real },
            Err(error) => Skill { folder: given, summary: Err(error) },
        }
    });
    unreadable.into_iter().chain(skills)
}

fn summarize(folder: &Path, root: Option<&Path>) -> io::Result<(String, String)> {
    let (text, _) =
        read_text(root.unwrap_or(Path::new("/")), &folder.join(FILE), MAX_HEADER_BYTES)?;
    let is_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = text.trim_start().split(['\n', '\r']);
    let is_opened = lines.next().is_some_and(|line| is_fence(&line));
    if !is_opened || !lines.clone().any(|line| is_fence(&line)) {
        return Err(io::Error::other(
            "it must begin with a `name` and a `description` between two lines of `---`",
        ));
    }
    let yaml = Vec::from_iter(lines.take_while(|line| !is_fence(line))).join("\n");
    let header: Header = serde_norway::from_str(&yaml).map_err(io::Error::other)?;
    let name = header
        .name
        .unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into());
    Ok((
        one_line(&name, MAX_NAME_CHARACTERS),
        one_line(&header.description, MAX_DESCRIPTION_CHARACTERS),
    ))
}

fn one_line(text: &str, characters: usize) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").chars().take(characters).collect()
}
