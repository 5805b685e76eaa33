//! `gpus`: how many GPUs a gate or a step leases.

use std::fmt;

/// The variable by which CUDA is told which GPUs it may use.
pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";
/// Says which GPUs the numbers in [`VISIBLE_DEVICES`] mean.
pub const DEVICE_ORDER: &str = "CUDA_DEVICE_ORDER";

/// The value of a `gpus` key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GpuCount {
    Exactly(usize),
    All,
}

impl GpuCount {
    /// Reads a number, or `all`.
    pub fn parse(text: &str) -> Option<GpuCount> {
        if text == "all" {
            Some(GpuCount::All)
        } else {
            text.parse().ok().map(GpuCount::Exactly)
        }
    }

    /// How many to lease. `None` if there are too few, as there are for `All` without any GPU.
    pub fn out_of(self, available: usize) -> Option<usize> {
        match self {
            GpuCount::Exactly(count) if count <= available => Some(count),
            GpuCount::All if available > 0 => Some(available),
            _ => None,
        }
    }
}

impl fmt::Display for GpuCount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            GpuCount::Exactly(1) => f.write_str("1 GPU"),
            GpuCount::Exactly(count) => write!(f, "{count} GPUs"),
            GpuCount::All => f.write_str("all GPUs"),
        }
    }
}
