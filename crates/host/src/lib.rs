//! Identifies the processor that we run on, and measures what a virtual machine hides of it.

mod calibration;
mod measure;
mod processor;

pub use calibration::Calibration;
pub use processor::Processor;
