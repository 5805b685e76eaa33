//! What nvidia-smi says of the GPUs when a lease begins, and how programs are told which to use.
//!
//! Many programs read `CUDA_VISIBLE_DEVICES` as numbers, and some hand those to NVML. CUDA and
//! NVML each count in their own way, so a number is given only where it means one GPU to both.

use crate::model::{DEVICE_ORDER, VISIBLE_DEVICES};

/// The driver itself takes some memory, so smaller differences say nothing of other work.
const NOTABLE_MEBIBYTES: u64 = 256;

/// The GPUs of the host, or of one container. The default lists none, and so knows no numbers.
#[derive(Clone, Default)]
pub struct GpuListing {
    gpus: Vec<ListedGpu>,
}

#[derive(Clone)]
struct ListedGpu {
    index: usize,
    uuid: String,
    /// The domain, the bus, the device and the function.
    bus_id: Option<Vec<u32>>,
    /// CUDA counts a GPU otherwise if MIG divides it, and not at all if it has failed.
    is_whole: bool,
    used_mebibytes: u64,
}

impl GpuListing {
    /// The arguments for which nvidia-smi prints what [`GpuListing::parse`] reads.
    pub const QUERY: [&str; 2] = [
        "--query-gpu=index,uuid,pci.bus_id,mig.mode.current,memory.used",
        "--format=csv,noheader,nounits",
    ];

    pub fn parse(answer: &str) -> GpuListing {
        let gpus = answer.lines().filter_map(ListedGpu::parse).collect();
        GpuListing { gpus }
    }

    /// The variables with which programs see just these GPUs.
    pub fn variables(&self, uuids: &[String]) -> [(&'static str, String); 2] {
        // CUDA would take an empty list, but Windows and some container engines drop an empty
        // variable.
        let names = if uuids.is_empty() {
            vec!["-1".to_owned()]
        } else if let Some(numbers) = self.numbers(uuids) {
            numbers
        } else {
            uuids.iter().map(|uuid| as_cuda_spells(uuid)).collect()
        };

        [
            (VISIBLE_DEVICES, names.join(",")),
            (DEVICE_ORDER, "PCI_BUS_ID".to_owned()),
        ]
    }

    /// Puts the GPUs with the least memory in use first. Those that are alike keep their order.
    pub fn sort_by_use(&self, uuids: &mut [String]) {
        uuids.sort_by_key(|uuid| match self.find(uuid) {
            Some(gpu) => gpu.used_mebibytes / NOTABLE_MEBIBYTES,
            None => 0,
        });
    }

    fn find(&self, uuid: &str) -> Option<&ListedGpu> {
        self.gpus.iter().find(|gpu| gpu.uuid == uuid)
    }

    fn numbers(&self, uuids: &[String]) -> Option<Vec<String>> {
        if !self.counts_as_cuda_does() {
            return None;
        }

        let mut numbers = Vec::new();
        for uuid in uuids {
            numbers.push(self.find(uuid)?.index.to_string());
        }
        Some(numbers)
    }

    /// Whether nvidia-smi's indices are CUDA's, when CUDA counts in the order of the bus.
    fn counts_as_cuda_does(&self) -> bool {
        let mut numbered = self.gpus.iter().enumerate();
        let has_no_gap = numbered.all(|(place, gpu)| gpu.index == place && gpu.is_whole);
        let is_in_bus_order = self
            .gpus
            .is_sorted_by(|first, second| first.bus_id.is_some() && first.bus_id < second.bus_id);

        has_no_gap && is_in_bus_order
    }
}

impl ListedGpu {
    /// A field that the driver does not know is `[N/A]`.
    fn parse(row: &str) -> Option<ListedGpu> {
        let mut fields = row.split(',').map(str::trim);
        let index = fields.next()?.parse().ok()?;
        let uuid = fields.next()?.to_owned();
        let bus_id = fields.next().and_then(parse_bus_id);
        let mig_mode = fields.next();
        let used = fields.next().and_then(|number| number.parse().ok());

        Some(ListedGpu {
            index,
            uuid,
            bus_id,
            is_whole: matches!(mig_mode, None | Some("Disabled" | "[N/A]" | "N/A")),
            used_mebibytes: used.unwrap_or(0),
        })
    }
}

/// Reads `00000000:3B:00.0`.
fn parse_bus_id(text: &str) -> Option<Vec<u32>> {
    let parts: Vec<u32> = text
        .split([':', '.'])
        .map(|part| u32::from_str_radix(part, 16).ok())
        .collect::<Option<_>>()?;
    (parts.len() == 4).then_some(parts)
}

/// Whether this is a UUID without `GPU-` or `MIG-`, as a Jetson's nvidia-smi gives.
pub fn is_bare_uuid(name: &str) -> bool {
    let start = name.get(..8);
    start.is_some_and(|start| start.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// A UUID in the form that `CUDA_VISIBLE_DEVICES` takes.
pub fn as_cuda_spells(uuid: &str) -> String {
    if is_bare_uuid(uuid) {
        format!("GPU-{uuid}")
    } else {
        uuid.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(str::to_owned).collect()
    }

    #[test]
    fn a_gpu_gets_its_number_only_where_that_is_certain() {
        let first = "0, GPU-a, 00000000:3B:00.0, Disabled, 0";
        for (second, leased, expected) in [
            ("1, GPU-b, 00000000:AF:00.0, [N/A], 0", "GPU-b GPU-a", "1,0"),
            ("1, GPU-b, 00000001:00:00.0, Disabled, 0", "GPU-b", "1"),
            ("1, GPU-b, 00000000:1A:00.0, Disabled, 0", "GPU-b", "GPU-b"),
            ("1, GPU-b, [N/A], [N/A], 0", "GPU-a", "GPU-a"),
            ("1, GPU-b, 00000000:AF:00.0, Enabled, 0", "GPU-a", "GPU-a"),
            ("1, GPU-b, 0:AF:00.0, [Unknown Error], 0", "GPU-a", "GPU-a"),
            ("2, GPU-b, 00000000:AF:00.0, Disabled, 0", "GPU-b", "GPU-b"),
            ("", "GPU-a MIG-x", "GPU-a,MIG-x"),
            ("", "7c1e22aa-0000", "GPU-7c1e22aa-0000"),
            ("", "", "-1"),
        ] {
            let listing = GpuListing::parse(&format!("{first}\n{second}"));
            let [(_, names), _] = listing.variables(&words(leased));
            assert_eq!(names, expected, "{second}");
        }
    }

    #[test]
    fn an_only_gpu_needs_no_bus_id() {
        let listing = GpuListing::parse("0, 7c1e22aa-0000, [N/A], [N/A], [N/A]");
        assert_eq!(listing.variables(&words("7c1e22aa-0000"))[0].1, "0");
    }

    #[test]
    fn idle_gpus_come_first_and_keep_their_order() {
        let listing = GpuListing::parse("0, a,,, 79000\n1, b,,, 4\n2, c,,, 900\n3, d,,, 1");
        let mut uuids = words("a b c d");

        listing.sort_by_use(&mut uuids);
        assert_eq!(uuids, words("b d c a"));
    }
}
