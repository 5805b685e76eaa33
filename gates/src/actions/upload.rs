//! The `upload` action. Unlike the cache's, a failure here fails the step.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::cache::s3::Bucket;
use crate::config::{Problem, Upload};
use crate::host::files::{self, At};
use crate::step::{Context, Failure};

/// pip needs an index page to be HTML, and a browser should offer the rest as downloads.
fn content_type(path: &Path) -> &'static str {
    match path.extension().and_then(|ending| ending.to_str()).unwrap_or_default().to_lowercase().as_str() {
        "html" | "htm" => "text/html; charset=utf-8",
        "txt" | "sha256" | "log" | "md" => "text/plain; charset=utf-8",
        "json" => "application/json",
        "xml" => "application/xml",
        "css" => "text/css",
        "js" => "text/javascript",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "gz" | "tgz" => "application/gzip",
        "zst" => "application/zstd",
        "zip" | "whl" => "application/zip",
        "deb" => "application/vnd.debian.binary-package",
        _ => "application/octet-stream",
    }
}

pub(super) fn run(context: &Context, upload: &Upload) -> Result<(), Failure> {
    let to = context.scope.text(&upload.to)?;
    let address = to
        .strip_prefix("s3://")
        .map(|rest| rest.split_once('/').unwrap_or((rest, "")))
        .filter(|(bucket, _)| !bucket.is_empty());
    let (name, key) = address.ok_or_else(|| {
        Problem::new(&upload.to.span, format!("`{to}` is no S3 address"), "write s3://bucket/folder/")
    })?;
    let sources = super::matches(context, &upload.from)?;
    let is_one_file = !key.is_empty()
        && !key.ends_with('/')
        && matches!(&sources[..], [only] if only.is_file())
        && !context.scope.patterns(&upload.from)?[0].is_wild();
    let mut objects: Vec<(String, PathBuf, u64)> = Vec::new();
    for source in &sources {
        let (real, top) = (files::canonical(source)?, Path::new(source.file_name().unwrap_or_default()));
        files::walk(&real, &mut |path, meta| {
            context.cancel().check()?;
            let inside = files::slashed(&files::normalize(&top.join(path.strip_prefix(&real).unwrap_or(path))));
            let key = if is_one_file {
                key.to_owned()
            } else {
                format!("{}/{inside}", key.trim_end_matches('/')).trim_start_matches('/').to_owned()
            };
            objects.extend(
                (!meta.is_dir())
                    .then(|| path.metadata().at("read", path).map(|meta| (key, path.to_owned(), meta.len())))
                    .transpose()?,
            );
            Ok(())
        })?;
    }
    // Pages go last, so that none ever links to a file that is not there yet.
    objects.sort_by_key(|(key, ..)| (key.ends_with(".html"), key.clone()));
    if let Some(pair) = objects.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(Failure::Error(format!(
            "{} and {} would both become {}",
            context.shown(&pair[0].1),
            context.shown(&pair[1].1),
            pair[0].0
        )));
    }
    let bucket = Bucket::configured(context.scope, name.to_owned(), upload.access())?;
    let meter = context.meter(format!("uploading to {name}"), objects.iter().map(|(.., size)| size).sum());
    for (key, path, _) in &objects {
        bucket.put(key, &mut File::open(path).at("read", path)?, content_type(path), &meter)?;
        context.say(&format!("{} -> s3://{name}/{key}", context.shown(path)));
    }
    Ok(())
}
