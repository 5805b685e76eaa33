//! The manual and the examples, against the code.

use std::path::PathBuf;

use gates_config::eval::{load_config, load_saved_config};
use gates_host::files;

use crate::support::{product_sources, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let mut paths = Vec::from(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)));
    for folder in ["docs", "docs/reference"] {
        let entries = files::list(&repository().join(folder)).unwrap();
        paths.extend(entries.iter().map(|entry| entry.path()));
    }

    paths
        .into_iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// The manual's examples leave out the version, and gates where none matters.
fn completed(block: &str) -> String {
    let mut text = block.to_owned();
    if !text.contains("version = 1\n") {
        text.insert_str(0, "version = 1\n");
    }
    if !text.contains("[[gate]]") {
        text += "[[gate]]\nname = 'any'\n";
    }
    text
}

#[test]
fn every_config_that_is_shown_loads() {
    let mut count = 0;

    for (path, page) in pages() {
        let starts = page.split("```toml\n").skip(1);
        let blocks = Vec::from_iter(starts.map(|rest| rest.split("```").next().unwrap()));
        count += blocks.len();

        // A block that is included has its path in its first line.
        let mut read_included = |name: &str| {
            let first_line = format!("# {}\n", name.trim_start_matches("../"));
            let block = blocks.iter().find(|block| block.starts_with(&first_line));
            Ok(block.expect(name).as_bytes().to_vec())
        };
        for block in &blocks {
            let text = completed(block);
            load_config(&path.to_string_lossy(), text.as_bytes(), &mut read_included)
                .unwrap_or_else(|error| panic!("{error}"));
        }
    }
    assert!(count > 40);
}

#[test]
fn every_example_loads() {
    let examples = files::list(&repository().join("examples")).unwrap();
    let roots = examples.iter().map(|entry| entry.path());

    for root in roots.chain([repository()]) {
        let text = std::fs::read_to_string(root.join(gates_config::FILE)).unwrap();
        load_saved_config(&root.to_string_lossy(), &text, &Default::default())
            .unwrap_or_else(|error| panic!("{error}"));
    }
}

/// The name by which a link reaches a heading, as GitHub makes it.
fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase();
    let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
    words.replace(is_dropped, "").replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();

    for (path, text) in pages() {
        let starts = text.split("](").skip(1);
        let links = starts.filter_map(|rest| rest.split(')').next());

        for link in links.filter(|link| !link.starts_with("http")) {
            let is_there = match link.split_once('#') {
                Some((file, anchor)) => {
                    let page = match file {
                        "" => text.clone(),
                        _ => std::fs::read_to_string(path.with_file_name(file)).expect(link),
                    };
                    let mut headings = page.lines().filter(|line| line.starts_with('#'));
                    headings.any(|heading| anchor_of(heading) == anchor)
                }
                None => path.with_file_name(link).exists(),
            };
            if !is_there {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_variables_of_the_key_are_listed() {
    let page = std::fs::read_to_string(repository().join("docs/reference/results.md")).unwrap();
    assert_eq!(
        gates_host::compilers::build_variables().find(|name| !page.contains(&format!("`{name}`"))),
        None
    );
}

#[test]
fn every_message_that_is_explained_is_one_of_xtasks() {
    let mut source = String::new();
    for path in product_sources() {
        source += &std::fs::read_to_string(path).unwrap();
    }
    source += include_str!("../../xtask/src/commands/init/cmake/gates.cmake");

    // A long message goes on in the next line, after a backslash.
    let source: String = source.split("\\\n").map(str::trim_start).collect();

    let page = std::fs::read_to_string(repository().join("docs/troubleshooting.md")).unwrap();
    let messages = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("### ")));
    assert!(messages.len() > 20);

    for message in messages {
        // `...` stands for what differs from case to case.
        for part in message.split("...") {
            assert!(source.contains(part.trim()), "no message has {part:?}");
        }
    }
}
