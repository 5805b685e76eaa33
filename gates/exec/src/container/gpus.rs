//! Giving a container GPUs. A config spells them as `docker run --gpus` does, and Podman takes one
//! CDI name for each.

/// The flags of `create` that ask for `gpus`.
pub(super) fn options(gpus: &str, is_podman: bool) -> Vec<(&'static str, String)> {
    let gpus = match gpus {
        "" | "false" => return Vec::new(),
        "true" => "all",
        other => other,
    };

    if !is_podman {
        return vec![("--gpus", gpus.to_owned())];
    }

    devices(gpus)
        .into_iter()
        .map(|device| ("--device", format!("nvidia.com/gpu={device}")))
        .collect()
}

/// The devices that a value of `--gpus` names: each is `all`, an index or a UUID.
fn devices(gpus: &str) -> Vec<String> {
    let mut devices = Vec::new();
    let mut key = "count";
    for field in gpus.split(',') {
        let field = field.trim_matches(['"', '\'', ' ']);

        // A field without a key continues the list before it.
        let mut value = field;
        if let Some((new_key, first_value)) = field.split_once('=') {
            key = new_key;
            value = first_value;
        }

        match (key, value.parse::<i16>()) {
            ("count", Ok(..0)) => devices.push("all".to_owned()),
            // Nobody asks for no GPU with a count of 0, so that is Podman's name for the first.
            ("count", Ok(count)) => {
                devices.extend((0..count.max(1)).map(|index| index.to_string()))
            }
            ("count" | "device", _) => devices.push(value.to_owned()),
            _ => {}
        }
    }

    // Docker gives one GPU if only options are named.
    if devices.is_empty() {
        vec!["0".to_owned()]
    } else {
        devices
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn dockers_spellings_become_cdi_names() {
        for (gpus, names) in [
            ("all", "all"),
            ("2", "0 1"),
            ("count=-1", "all"),
            ("device=1", "1"),
            (
                "\"device=0,GPU-ab\",\"capabilities=compute,utility\"",
                "0 GPU-ab",
            ),
            ("all,capabilities=utility", "all"),
            ("GPU-ab", "GPU-ab"),
        ] {
            assert_eq!(super::devices(gpus).join(" "), names, "{gpus}");
        }
    }
}
