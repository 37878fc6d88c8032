//! The links in the README and in the docs lead to files and headings that exist.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::harness::repository;

fn pages(folder: &str) -> Vec<PathBuf> {
    let files = repository(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
}

/// A page without its code blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn links(page: &Path) -> Vec<String> {
    let prose = prose(page);
    let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.contains("://")).map(str::to_owned).collect()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut count = 0;
    let mut broken = Vec::new();
    for page in [pages("."), pages("docs")].concat() {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            count += 1;
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(count > 100, "only {count} links were found");
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
}

#[test]
fn the_index_lists_every_page() {
    let listed = links(&repository("docs/README.md"));
    for page in pages("docs") {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || listed.iter().any(|link| link == name), "docs/README.md does not list {name}");
    }
}

#[test]
fn the_tests_that_the_guarantees_name_exist() {
    let prose = prose(&repository("docs/guarantees.md"));
    let quoted = prose.split('`').skip(1).step_by(2);
    let files: Vec<_> = quoted.filter(|name| Path::new(name).extension().is_some_and(|it| it == "rs")).collect();
    assert!(files.len() > 30, "only these were found: {files:?}");
    for file in files {
        let source =
            fs::read_to_string(repository("tests/e2e").join(file)).or_else(|_| fs::read_to_string(repository(file)));
        assert!(source.is_ok_and(|it| it.contains("#[test]")), "docs/guarantees.md names {file}, which has no test");
    }
}
