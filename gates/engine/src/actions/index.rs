//! The `index` action: a PEP 503 index of wheels, merged with the one that is there.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use gates_config::Index;
use gates_exec::shell::{Copier, Links};
use gates_exec::step::{Context, Failure, expand_from};
use gates_host::files::{self, At};
use gates_host::hash;
use gates_host::markup::escape;
use gates_host::s3::encode;

struct Link {
    text: String,
    href: String,
}

pub(super) fn run(context: &Context, index: &Index) -> Result<(), Failure> {
    let into = context.scope.path(&index.into)?;
    let base_url = context.scope.optional_text(index.base_url.as_ref())?;

    // By the page's folder under `into`.
    let mut pages: BTreeMap<String, Vec<Link>> = BTreeMap::new();
    for path in expand_from(context, &index.from)? {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let Some(project) = project_of(&name) else {
            return Err(Failure::Error(format!(
                "{} is neither a wheel nor a source archive",
                context.shown(&path)
            )));
        };

        let folder = if index.flat { String::new() } else { project };
        let sha256 = hash::sha256_of_file(&path, context.cancel())?;
        let beside_page = into.join(&folder).join(&name);
        if base_url.is_none() && beside_page != path {
            files::create_parent(&beside_page)?;
            Copier {
                context,
                links: Links::Follow,
                keep_times: false,
            }
            .copy(&path, &beside_page)?;
        }

        // S3 would take the `+` of a local version for a space.
        let mut href = format!("{}#sha256={sha256}", encode(&name, false));
        if let Some(base_url) = &base_url {
            href = format!("{}/{href}", base_url.trim_end_matches('/'));
        }

        pages
            .entry(folder)
            .or_default()
            .push(Link { text: name, href });
    }

    for (folder, links) in &pages {
        merge(context, &into.join(folder), links)?;
    }

    if !index.flat {
        let to_link = |project: String| Link {
            href: format!("{}/", encode(&project, false)),
            text: project,
        };

        let projects: Vec<Link> = pages.into_keys().map(to_link).collect();
        merge(context, &into, &projects)?;
    }
    Ok(())
}

/// The project's name as PEP 503 normalises it. A wheel's name has no hyphen before its version.
fn project_of(file: &str) -> Option<String> {
    let (name, _version) = match file.strip_suffix(".whl") {
        Some(wheel) => wheel.split_once('-')?,
        None => file.strip_suffix(".tar.gz")?.rsplit_once('-')?,
    };

    let name = name.to_lowercase();
    let parts: Vec<&str> = name
        .split(['-', '_', '.'])
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() {
        None
    } else {
        Some(parts.join("-"))
    }
}

/// Adds links to a page. One with the same text is replaced, so a rebuilt wheel gets its new hash.
fn merge(context: &Context, folder: &Path, links: &[Link]) -> io::Result<()> {
    let path = folder.join("index.html");
    let old = match files::open_regular(&path) {
        Err(error) if files::is_missing(&error) => String::new(),
        other => io::read_to_string(other?).at("read", &path)?,
    };

    let mut anchors = anchors_in(&old);
    for link in links {
        let text = escape(&link.text);
        let anchor = format!("<a href=\"{}\">{text}</a>", escape(&link.href));
        anchors.insert(text, anchor);
    }

    let body: String = anchors
        .values()
        .map(|anchor| format!("{anchor}<br>\n"))
        .collect();
    let head = "<head><meta charset=\"utf-8\"><title>Index</title></head>";
    let page = format!("<!DOCTYPE html>\n<html>\n{head}\n<body>\n{body}</body>\n</html>\n");
    context.scratch.write_file(&path, page.as_bytes())
}

/// Each whole `<a>` element of a page, by the file or project that its text names.
fn anchors_in(page: &str) -> BTreeMap<String, String> {
    let lower = page.to_ascii_lowercase();
    let mut anchors = BTreeMap::new();
    for (start, _) in lower.match_indices("<a") {
        if !lower[start + "<a".len()..].starts_with(char::is_whitespace) {
            continue;
        }
        let Some(length) = lower[start..].find("</a>") else {
            continue;
        };

        let end = start + length;
        let Some((_, text)) = page[start..end].rsplit_once('>') else {
            continue;
        };

        let name = text
            .trim()
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        anchors.insert(
            name.replace("%2B", "+"),
            page[start..end + "</a>".len()].to_owned(),
        );
    }
    anchors
}
