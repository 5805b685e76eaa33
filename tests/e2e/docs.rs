//! The manual and the examples, against the code.

use std::path::PathBuf;

use gates_host::files;

use crate::support::{product_sources, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let paths = files::list(&repository().join("docs"))
        .unwrap()
        .into_iter()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .chain(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)));
    paths
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn every_config_that_is_shown_loads() {
    let blocks = |(path, text): (PathBuf, String)| {
        text.split("```toml\n")
            .skip(1)
            .map(|rest| (path.clone(), rest.split("```").next().unwrap().to_owned()))
            .collect::<Vec<_>>()
    };

    let mut configs: Vec<_> = pages().into_iter().flat_map(blocks).collect();
    let projects = files::list(&repository().join("examples"))
        .unwrap()
        .into_iter()
        .map(|entry| entry.path())
        .chain([repository()]);
    configs.extend(projects.map(|root| {
        (
            root.clone(),
            std::fs::read_to_string(root.join(gates_config::FILE)).unwrap(),
        )
    }));
    assert!(configs.len() > 10);

    for (path, text) in configs {
        gates_config::eval::load_saved_config(&path.to_string_lossy(), &text, &Default::default())
            .unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn every_link_leads_somewhere() {
    for (path, text) in pages() {
        for target in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|target| !target.starts_with("http"))
        {
            assert!(
                path.with_file_name("").join(target).exists(),
                "{}: {target}",
                path.display()
            );
        }
    }
}

#[test]
fn the_variables_of_the_key_are_listed() {
    let page = std::fs::read_to_string(repository().join("docs/results.md")).unwrap();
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
