//! The `upload` action. Unlike a failure of the remote cache, a failure here fails the step.

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use gates_config::{Problem, Upload};
use gates_exec::events::Strictness;
use gates_exec::remote::configured_bucket;
use gates_exec::step::{Context, Failure, expand_from};
use gates_host::files::{self, At};
use gates_host::glob::Pattern;
use gates_host::s3;

use crate::artifact_links::{LinkFollower, Unfollowed};

#[derive(Debug, thiserror::Error)]
#[error("the link {link} {why}, so nothing is uploaded")]
struct UnusableLink {
    link: String,
    why: Unfollowed,
}

#[derive(Debug, thiserror::Error)]
#[error("{first} and {second} would both become {key}")]
struct SameKey {
    first: String,
    second: String,
    key: String,
}

/// pip needs an index page to be HTML, and a browser should offer the rest as downloads.
fn content_type(path: &Path) -> &'static str {
    let ending = path.extension().and_then(|ending| ending.to_str());

    match ending.unwrap_or_default().to_lowercase().as_str() {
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

/// A file, and the key that it gets in the bucket.
struct LocalObject {
    key: String,
    path: PathBuf,
    size: u64,
}

pub(super) fn run(context: &Context, upload: &Upload) -> Result<(), Failure> {
    let to = context.scope.text(&upload.to)?;
    let Some((name, key)) = split_address(&to) else {
        let message = format!("`{to}` is no S3 address");
        return Err(Problem::new(&upload.to.span, message, "write s3://bucket/folder/").into());
    };

    let mut objects = list_objects(context, upload, key)?;

    objects.sort_by_cached_key(|object| (object.turn(), object.key.clone()));
    if let Some([first, second]) = objects.windows(2).find(|pair| pair[0].key == pair[1].key) {
        return Err(Failure::error(SameKey {
            first: context.shown(&first.path),
            second: context.shown(&second.path),
            key: first.key.clone(),
        }));
    }

    let bucket = configured_bucket(
        context.scope,
        name.to_owned(),
        upload.access(),
        context.events,
        context.owner,
    )?;
    bucket.send_checksums();

    // All are looked at first, so that a refusal leaves no half of a release in the bucket.
    let paths = objects.iter().map(|object| &object.path);
    context
        .leak_check(Strictness::DistinctiveValues)?
        .refuse(paths)?;

    let total = objects.iter().map(|object| object.size).sum();
    let meter = context.meter(format!("uploading to {name}"), total);

    let put = |LocalObject { key, path, .. }: &LocalObject| {
        let mut file = File::open(path).at("read", path)?;
        bucket.put(key, &mut file, content_type(path), &meter)?;
        context.say(&format!("{} -> s3://{name}/{key}", context.shown(path)));
        Ok(())
    };

    for batch in objects.chunk_by(|one, next| one.turn() == next.turn()) {
        s3::overlapped(batch, |object| object.size, put)?;
    }
    Ok(())
}

impl LocalObject {
    /// Pages go last, and the outer after the inner, so that none links to what is not there yet.
    fn turn(&self) -> Option<Reverse<usize>> {
        let depth = self.key.matches('/').count();
        self.key.ends_with(".html").then_some(Reverse(depth))
    }
}

/// The bucket and the key of `s3://bucket/key`.
fn split_address(address: &str) -> Option<(&str, &str)> {
    let rest = address.strip_prefix("s3://")?;
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    if bucket.is_empty() {
        None
    } else {
        Some((bucket, key))
    }
}

/// `destination` is the whole key if `from` names one file, and otherwise a folder.
fn list_objects(
    context: &Context,
    upload: &Upload,
    destination: &str,
) -> Result<Vec<LocalObject>, Failure> {
    let sources = expand_from(context, &upload.from)?;
    let has_glob = context
        .scope
        .patterns(&upload.from)?
        .iter()
        .any(Pattern::is_wild);
    let is_whole_key = !destination.is_empty()
        && !destination.ends_with('/')
        && matches!(&sources[..], [only] if only.is_file())
        && !has_glob;

    // A link that is named may lead anywhere. Any other is followed as one among artifacts is.
    let mut found = Vec::new();
    for source in &sources {
        let top = if has_glob && source.is_symlink() {
            files::locate(source)?
        } else {
            files::canonical(source)?
        };
        let paths = files_and_links(context, &top)?;
        found.push((source, top, paths));
    }
    let all = found
        .iter()
        .flat_map(|(_, _, paths)| paths.clone())
        .collect();
    let follower = LinkFollower::new(context.root(), &all)?;

    let mut objects = Vec::new();
    for (source, top, paths) in found {
        // A file system's root has no name, and its content goes straight into the destination.
        let name = Path::new(source.file_name().unwrap_or_default());

        for path in follow_links(context, &follower, paths)? {
            let key = if is_whole_key {
                destination.to_owned()
            } else {
                let inside = path.strip_prefix(&top).unwrap_or(&path);
                key_in_folder(destination, &name.join(inside))
            };

            let size = path.metadata().at("read", &path)?.len();
            objects.push(LocalObject { key, path, size });
        }
    }
    Ok(objects)
}

/// Pipes and devices are left out.
fn files_and_links(context: &Context, top: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    files::walk(top, &mut |path, meta| {
        context.cancel().check()?;
        if meta.is_file() || meta.is_symlink() {
            paths.push(path.to_owned());
        }
        Ok(())
    })?;
    Ok(paths)
}

fn follow_links(
    context: &Context,
    follower: &LinkFollower,
    paths: Vec<PathBuf>,
) -> Result<Vec<PathBuf>, Failure> {
    let (links, mut found): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| path.is_symlink());
    for link in links {
        match follower.files_of(&link)? {
            Ok(files) => found.extend(files),
            Err(why) => {
                let link = context.shown(&link);
                return Err(Failure::error(UnusableLink { link, why }));
            }
        }
    }
    Ok(found)
}

fn key_in_folder(folder: &str, relative: &Path) -> String {
    let relative = files::slashed(&files::normalize(relative));
    let key = format!("{}/{relative}", folder.trim_end_matches('/'));
    key.trim_start_matches('/').to_owned()
}
