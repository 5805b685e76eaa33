//! The `index` action: a PEP 503 index of wheels, merged with the one that is there.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use gates_config::Index;
use gates_exec::shell::{Copier, Links};
use gates_exec::step::{Context, Failure, expand_from};
use gates_host::files::{self, At};
use gates_host::hash;
use gates_host::http::{URL_PART, url_encode};
use gates_host::markup::escape;

#[derive(Debug, thiserror::Error)]
#[error("{0} is neither a wheel nor a source archive")]
struct NotADistribution(String);

struct Link {
    text: String,
    href: String,
}

impl Link {
    /// The link to a file that lies beside its page, or else under `base_url`.
    fn to_file(name: String, sha256: &str, base_url: Option<&str>) -> Link {
        // S3 would take the `+` of a local version for a space.
        let mut href = format!("{}#sha256={sha256}", url_encode(&name, URL_PART));
        if let Some(base_url) = base_url {
            href = format!("{}/{href}", base_url.trim_end_matches('/'));
        }

        Link { text: name, href }
    }

    fn to_project(project: String) -> Link {
        Link {
            href: format!("{}/", url_encode(&project, URL_PART)),
            text: project,
        }
    }
}

pub(super) fn run(context: &Context, index: &Index) -> Result<(), Failure> {
    let into = context.scope.path(&index.into)?;
    let base_url = context.scope.optional_text(index.base_url.as_ref())?;

    // By the page's folder under `into`.
    let mut pages: BTreeMap<String, Vec<Link>> = BTreeMap::new();
    for path in expand_from(context, &index.from)? {
        // A page is UTF-8, so a name that is not appears there, and beside it, with U+FFFD.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(project) = project_of(&name) else {
            return Err(Failure::error(NotADistribution(context.shown(&path))));
        };

        let folder = if index.flat { String::new() } else { project };
        let sha256 = hash::sha256_of_file(&path, context.cancel())?;
        if base_url.is_none() {
            copy_beside_page(context, &path, &into.join(&folder).join(&*name))?;
        }

        let link = Link::to_file(name.into_owned(), &sha256, base_url.as_deref());
        pages.entry(folder).or_default().push(link);
    }

    for (folder, links) in &pages {
        merge(context, &into.join(folder), links)?;
    }

    if !index.flat {
        let projects: Vec<Link> = pages.into_keys().map(Link::to_project).collect();
        merge(context, &into, &projects)?;
    }
    Ok(())
}

fn copy_beside_page(context: &Context, from: &Path, to: &Path) -> io::Result<()> {
    if from == to {
        return Ok(());
    }

    let copier = Copier {
        context,
        links: Links::Follow,
        keep_times: false,
    };
    files::create_parent(to)?;
    copier.copy(from, to)
}

/// The project's name as PEP 503 normalises it. In a wheel's name, the first hyphen ends it.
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

/// Adds links to a page. A link with the same text is replaced, so a rebuilt wheel gets its hash.
fn merge(context: &Context, folder: &Path, links: &[Link]) -> io::Result<()> {
    let path = folder.join("index.html");
    let mut anchors = match files::if_present(files::open_regular(&path))? {
        Some(old) => anchors_in(&io::read_to_string(old).at("read", &path)?),
        None => BTreeMap::new(),
    };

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

        let element = &page[start..end + "</a>".len()];
        anchors.insert(name_in(text), element.to_owned());
    }
    anchors
}

/// Other tools write a link's text as a path, with a slash at its end, or with `+` encoded.
fn name_in(text: &str) -> String {
    let path = text.trim().trim_end_matches('/');
    let name = match path.rsplit_once('/') {
        Some((_, name)) => name,
        None => path,
    };
    name.replace("%2B", "+")
}
