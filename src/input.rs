//! Reads users' files, however they were saved, and remembers the line of every field.

use std::{
    collections::HashMap,
    fmt,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fencepost_protocol::{
    api::{self, ChildGuard, Problem, StatusGuard, Target},
    child,
    kinds::GUARD_KINDS,
    status,
};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;

/// One object of a file, or a part of one.
#[derive(Clone)]
pub(crate) struct Document {
    pub(crate) value: Value,
    file: Rc<str>,
    /// Where it is in its YAML document, as in `items[2]`.
    field: String,
    lines: Rc<HashMap<String, u64>>,
}

impl Document {
    /// The items of the list at `field`, or of the document itself for "".
    pub(crate) fn items(&self, field: &str) -> Vec<Self> {
        let list = if field.is_empty() { &self.value } else { &self.value[field] };
        let item = |(index, value): (usize, &Value)| Self {
            value: value.clone(),
            file: self.file.clone(),
            field: format!("{}[{index}]", join(&self.field, field)),
            lines: self.lines.clone(),
        };
        list.as_array().into_iter().flatten().enumerate().map(item).collect()
    }

    /// Something made from this document, whose errors point here.
    pub(crate) fn with_value(&self, value: Value) -> Self {
        Self { value, ..self.clone() }
    }

    /// The file, and the line of `field` or of the nearest thing that holds it.
    pub(crate) fn place(&self, field: &str) -> String {
        let field = join(&self.field, field);
        let mut holders =
            std::iter::successors(Some(field.as_str()), |field| field.rfind(['.', '[']).map(|end| &field[..end]))
                .chain([""]);
        format!("{}:{}", self.file, holders.find_map(|field| self.lines.get(field)).unwrap_or(&1))
    }

    /// One line for each problem.
    pub(crate) fn error(&self, problems: &[Problem]) -> anyhow::Error {
        anyhow!(
            problems
                .iter()
                .map(|problem| format!("{}: {problem}", self.place(&problem.field)))
                .collect::<Vec<_>>()
                .join("\n")
        )
    }

    /// Whether the object belongs to another API, and is not a guard with a mistake in its first two lines.
    pub(crate) fn is_foreign(&self) -> bool {
        let (Some(kind), Some(api_version)) = (self.value["kind"].as_str(), self.value["apiVersion"].as_str()) else {
            return false;
        };
        !api_version.starts_with("fencepost") && !kind_names().iter().any(|name| name.eq_ignore_ascii_case(kind))
    }

    pub(crate) fn child_guard(&self) -> Result<child::Guard> {
        api::decode::<ChildGuard>(&self.value)
            .and_then(|guard| child::Guard::compile(&guard))
            .map_err(|problems| self.error(&problems))
    }

    pub(crate) fn status_guard(&self) -> Result<status::Guard> {
        api::decode::<StatusGuard>(&self.value)
            .and_then(|guard| status::Guard::compile(&guard))
            .and_then(|guard| guard.check_can_fire(None).map(|()| guard))
            .map_err(|problems| self.error(&problems))
    }
}

fn join(parent: &str, field: &str) -> String {
    if parent.is_empty() || field.is_empty() { format!("{parent}{field}") } else { format!("{parent}.{field}") }
}

/// The documents in files, in the YAML and JSON files of folders, or for `-` on standard input. A `List` is unpacked.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        let before = documents.len();
        for file in files(path)? {
            for document in parse(&file)? {
                let is_list = document.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
                    && document.value["items"].is_array();
                if is_list { documents.extend(document.items("items")) } else { documents.push(document) }
            }
        }
        ensure!(documents.len() > before, "{} holds no YAML or JSON document", path.display());
    }
    Ok(documents)
}

/// The documents of `--crd`.
pub(crate) fn read_crds(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let crds = read(paths)?;
    if let Some(other) = crds.iter().find(|crd| crd.value["kind"] != "CustomResourceDefinition") {
        bail!("{}: --crd takes only CustomResourceDefinitions", other.place("kind"));
    }
    Ok(crds)
}

pub(crate) fn crd_of<'a>(target: &Target, crds: &'a [Document]) -> Option<&'a Value> {
    crds.iter().map(|crd| &crd.value).find(|crd| crd["metadata"]["name"] == target.to_string())
}

/// The kinds of guard.
pub(crate) fn kind_names() -> Vec<String> {
    GUARD_KINDS.iter().map(|kind| kind.resource().kind).collect()
}

/// The one object in a file.
pub(crate) fn read_one(path: &Path) -> Result<Document> {
    match <[Document; 1]>::try_from(read(&[path.to_owned()])?) {
        Ok([document]) if document.value.is_object() => Ok(document),
        _ => bail!("{} must hold exactly one object", path.display()),
    }
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut files = entries.with_context(|| format!("cannot read {}", path.display()))?;
    files.retain(|file| {
        file.is_file()
            && file.extension().is_some_and(|extension| {
                ["json", "yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known))
            })
    });
    files.sort();
    Ok(files)
}

/// The largest file, in MiB. All the CRDs of a large cluster fit in one.
const MAX_FILE_MIB: u64 = 64;

fn parse(path: &Path) -> Result<Vec<Document>> {
    let (mut bytes, from_stdin) = (Vec::new(), path == Path::new("-"));
    let file: Rc<str> = if from_stdin { "<stdin>".into() } else { path.display().to_string().into() };
    let limit = MAX_FILE_MIB << 20;
    let read = if from_stdin {
        std::io::stdin().take(limit + 1).read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|it| it.take(limit + 1).read_to_end(&mut bytes))
    };
    let length = read.with_context(|| format!("cannot read {file}"))?;
    ensure!(length as u64 <= limit, "{file} is larger than {MAX_FILE_MIB} MiB: split it into several files");
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "{file} is not valid {}: save it as UTF-8", encoding.name());

    // Real CRDs are larger than the default budget allows, and a file of cases may use one anchor in every case.
    let budget = serde_saphyr::budget! {
        max_nodes: 4_000_000,
        max_events: 8_000_000,
        max_documents: 100_000,
        max_depth: 128,
        enforce_alias_anchor_ratio: false,
    };
    // An error shows no snippet, because the file may hold a Secret.
    let options = serde_saphyr::options! { with_snippet: false, budget: budget };
    let trees: Vec<Spanned<Tree>> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| anyhow!("{file}:{}: {error}", error.location().map_or(1, |location| location.line())))?;
    let document = |tree| {
        let mut lines = HashMap::new();
        let value = flatten(tree, "", &mut lines);
        Document { value, file: file.clone(), field: String::new(), lines: Rc::new(lines) }
    };
    Ok(trees.into_iter().map(document).filter(|document| !document.value.is_null()).collect())
}

/// A JSON value whose parts know where they were written.
enum Tree {
    Scalar(Value),
    List(Vec<Spanned<Self>>),
    Map(Vec<(Spanned<String>, Spanned<Self>)>),
}

/// Fields deeper than any of a guard get no line, which keeps a CRD of megabytes cheap.
const MAX_FIELD_LENGTH: usize = 96;

fn flatten(tree: Spanned<Tree>, field: &str, lines: &mut HashMap<String, u64>) -> Value {
    if field.len() <= MAX_FIELD_LENGTH {
        lines.entry(field.to_owned()).or_insert(tree.referenced.line());
    }
    match tree.value {
        Tree::Scalar(value) => value,
        Tree::List(items) => items
            .into_iter()
            .enumerate()
            .map(|(index, item)| flatten(item, &format!("{field}[{index}]"), lines))
            .collect(),
        Tree::Map(members) => (members.into_iter())
            .map(|(key, value)| {
                let field = join(field, &key.value);
                if field.len() <= MAX_FIELD_LENGTH {
                    lines.insert(field.clone(), key.referenced.line());
                }
                (key.value, flatten(value, &field, lines))
            })
            .collect(),
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(Tree::Map)
    }
}
