//! The `index` action: a PEP 503 index of wheels, merged with the one that is there.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use crate::cache::s3::encode;
use crate::config::Index;
use crate::host::files::{self, At};
use crate::host::hash;
use crate::host::markup::escape;
use crate::shell::{Copier, Links};
use crate::step::{Context, Failure};

/// Each link's whole element, by its text.
type Page = BTreeMap<String, String>;

/// The project's name as PEP 503 normalises it. A wheel's name has no hyphen before its version.
fn project_of(file: &str) -> Option<String> {
    let name = file.strip_suffix(".whl").map_or_else(
        || Some(file.strip_suffix(".tar.gz")?.rsplit_once('-')?.0),
        |wheel| Some(wheel.split_once('-')?.0),
    )?;
    Some(name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-"))
        .filter(|name| !name.is_empty())
}

/// Adds links to a page. One with the same text is replaced, so a rebuilt wheel gets its new hash.
fn merge(context: &Context, folder: &Path, links: impl IntoIterator<Item = (String, String)>) -> io::Result<()> {
    let path = folder.join("index.html");
    let old = match std::fs::read_to_string(&path) {
        Err(error) if files::is_missing(&error) => String::new(),
        other => other.at("read", &path)?,
    };
    let lower = old.to_ascii_lowercase();
    let element = |start: usize| {
        let end = start + lower[start..].find("</a>")?;
        let text = old[start..end].rsplit_once('>')?.1.trim().trim_end_matches('/');
        Some((text.rsplit('/').next()?.replace("%2B", "+"), old[start..end + "</a>".len()].to_owned()))
    };
    let mut page: Page = lower
        .match_indices("<a")
        .filter(|(at, _)| lower[at + 2..].starts_with(char::is_whitespace))
        .filter_map(|(at, _)| element(at))
        .collect();
    page.extend(
        links
            .into_iter()
            .map(|(text, href)| (escape(&text), format!("<a href=\"{}\">{}</a>", escape(&href), escape(&text)))),
    );
    let body: String = page.values().map(|link| format!("{link}<br>\n")).collect();
    context.scratch.write_file(&path, format!("<!DOCTYPE html>\n<html>\n<head><meta charset=\"utf-8\"><title>Index</title></head>\n<body>\n{body}</body>\n</html>\n").as_bytes())
}

pub(super) fn run(context: &Context, index: &Index) -> Result<(), Failure> {
    let (into, base) = (context.scope.path(&index.into)?, context.scope.optional_text(index.base_url.as_ref())?);
    let mut pages: BTreeMap<String, Vec<(String, String)>> = BTreeMap::new();
    for path in super::matches(context, &index.from)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let project = project_of(&name).ok_or_else(|| {
            Failure::Error(format!("{} is neither a wheel nor a source archive", context.shown(&path)))
        })?;
        let project = if index.flat { String::new() } else { project };
        let sha256 = hash::sha256_of_file(&path, context.cancel())?;
        let beside_page = into.join(&project).join(&name);
        if base.is_none() && beside_page != path {
            files::create_parent(&beside_page)?;
            Copier { context, links: Links::Follow, keep_times: false }.copy(&path, &beside_page)?;
        }
        // S3 would take the `+` of a local version for a space.
        let href = format!(
            "{}{}#sha256={sha256}",
            base.as_ref().map(|base| format!("{}/", base.trim_end_matches('/'))).unwrap_or_default(),
            encode(&name, false)
        );
        pages.entry(project).or_default().push((name, href));
    }
    pages.iter().try_for_each(|(project, links)| merge(context, &into.join(project), links.clone()))?;
    if index.flat {
        Ok(())
    } else {
        Ok(merge(
            context,
            &into,
            pages.into_keys().map(|project| (project.clone(), format!("{}/", encode(&project, false)))),
        )?)
    }
}
