//! Reading and making lowering configurations, and judging them for a product.

use crate::{
    boundary::{BiplaneStatus, Outcome, c_text, close, given, guard, hand_over, invalid, place, places, text},
    device::BiplaneDevice,
    types::{self, BiplaneType},
};
use biplane_ops::tiled::{Config, Instruction, Loop, Order, Problem, Task};
use serde_json::json;
use std::{
    ffi::{CString, c_char},
    ptr,
};

/// A lowering configuration of the tiled schedule. It never changes.
pub struct BiplaneConfig {
    config: Config,
    json: CString,
    description: CString,
    /// Its matrix instruction's name.
    instruction: Option<CString>,
}

/// Each thread's own multiply-adds.
pub const BIPLANE_MULTIPLY_ADD: u32 = 0;
/// A plane's native or virtual instruction.
pub const BIPLANE_MATRIX: u32 = 1;
/// The instruction of four planes that is as wide as the tile.
pub const BIPLANE_WARPGROUP: u32 = 2;

/// Row after row of tiles.
pub const BIPLANE_ORDER_PLAIN: u32 = 0;
/// Column after column.
pub const BIPLANE_ORDER_TRANSPOSED: u32 = 1;
/// Column after column, within each band of rows.
pub const BIPLANE_ORDER_GROUPED: u32 = 2;

/// The main choices of a configuration. Its JSON has all of them.
#[repr(C)]
pub struct BiplaneConfigFields {
    /// The rows and columns of the result that a block computes, and how much of k it takes in a step.
    pub tile: [usize; 3],
    /// The planes that multiply, along m and along n.
    pub planes: [usize; 2],
    /// BIPLANE_MULTIPLY_ADD, BIPLANE_MATRIX or BIPLANE_WARPGROUP.
    pub instruction: u32,
    /// For BIPLANE_MATRIX, the name of one of the target's instructions. Otherwise null.
    pub instruction_name: *const c_char,
    /// How many steps' factors shared memory holds.
    pub stages: usize,
    /// How many blocks share the k of one tile.
    pub split_k: usize,
    /// How many blocks fetch a factor together.
    pub cluster: usize,
    /// Whether later steps' factors are fetched while this one's are multiplied.
    pub prefetch: bool,
    /// Whether tiles in shared memory are swizzled to suit the banks.
    pub avoid_bank_conflicts: bool,
    /// Whether blocks gather a factor that is no plain matrix as they load it, and no first kernel unfolds it.
    pub implicit_gemm: bool,
    /// The order in which blocks take tiles: one of BIPLANE_ORDER_*.
    pub order: u32,
    /// For BIPLANE_ORDER_GROUPED, the rows of tiles in a band. Otherwise zero.
    pub group_rows: usize,
}

/// A configuration as fields and as text. Its pointers last as long as the configuration.
#[repr(C)]
pub struct BiplaneConfigInfo {
    /// As `biplane_config_make` takes them.
    pub fields: BiplaneConfigFields,
    /// As `biplane_config_parse` takes it, and as exported tuning results have it.
    pub json: *const c_char,
    /// One line for people.
    pub description: *const c_char,
}

/// A batch of products of an m×k and a k×n matrix. Each matrix is dense and aligned, and the result is row after row.
#[repr(C)]
pub struct BiplaneProduct {
    /// The number of products.
    pub batch: usize,
    /// The rows of the result.
    pub m: usize,
    /// Its columns.
    pub n: usize,
    /// What is summed over.
    pub k: usize,
    /// The types of the left factor, the right one and the result.
    pub elements: [BiplaneType; 3],
    /// Whether each factor is column after column.
    pub is_transposed: [bool; 2],
    /// Whether the card may cut the fractions of f32 factors to 10 bits.
    pub tf32: bool,
}

impl BiplaneConfig {
    fn new(config: Config) -> Outcome<Self> {
        let instruction = if let Instruction::Matrix(name) = &config.instruction { Some(c_text(name)) } else { None };
        let json = c_text(serde_json::to_string(&config).map_err(invalid)?);
        Ok(Self { json, description: c_text(&config), instruction, config })
    }

    fn fields(&self) -> BiplaneConfigFields {
        let Config { tile, planes, stages, split_k, cluster, prefetch, avoid_bank_conflicts, implicit_gemm, .. } =
            self.config;
        let instruction = match self.config.instruction {
            Instruction::MultiplyAdd => BIPLANE_MULTIPLY_ADD,
            Instruction::Matrix(_) => BIPLANE_MATRIX,
            Instruction::Warpgroup => BIPLANE_WARPGROUP,
        };
        let (order, group_rows) = match self.config.order {
            Order::Plain => (BIPLANE_ORDER_PLAIN, 0),
            Order::Transposed => (BIPLANE_ORDER_TRANSPOSED, 0),
            Order::Grouped(rows) => (BIPLANE_ORDER_GROUPED, rows),
        };
        let instruction_name = self.instruction.as_ref().map_or(ptr::null(), |name| name.as_ptr());
        BiplaneConfigFields {
            tile,
            planes,
            instruction,
            instruction_name,
            stages,
            split_k,
            cluster,
            prefetch,
            avoid_bank_conflicts,
            implicit_gemm,
            order,
            group_rows,
        }
    }
}

impl BiplaneConfigFields {
    /// # Safety
    ///
    /// The instruction's name is valid.
    unsafe fn applied_to(&self, base: Option<&Config>) -> Outcome<Config> {
        let instruction = match self.instruction {
            BIPLANE_MULTIPLY_ADD => Instruction::MultiplyAdd,
            BIPLANE_MATRIX => {
                // SAFETY: as the caller says.
                Instruction::Matrix(unsafe { text("instruction_name", self.instruction_name) }?.to_owned().into())
            }
            BIPLANE_WARPGROUP => Instruction::Warpgroup,
            other => return Err(invalid(format_args!("{other} is no kind of instruction"))),
        };
        let order = match self.order {
            BIPLANE_ORDER_PLAIN => Order::Plain,
            BIPLANE_ORDER_TRANSPOSED => Order::Transposed,
            BIPLANE_ORDER_GROUPED => Order::Grouped(self.group_rows),
            other => return Err(invalid(format_args!("{other} is no order"))),
        };
        // By way of JSON, which has a default for each choice that these fields lack.
        let mut all = base.map_or(json!({}), |base| json!(base));
        for (name, value) in [
            ("tile", json!(self.tile)),
            ("planes", json!(self.planes)),
            ("instruction", json!(instruction)),
            ("stages", json!(self.stages)),
            ("split_k", json!(self.split_k)),
            ("cluster", json!(self.cluster)),
            ("prefetch", json!(self.prefetch)),
            ("avoid_bank_conflicts", json!(self.avoid_bank_conflicts)),
            ("implicit_gemm", json!(self.implicit_gemm)),
            ("order", json!(order)),
        ] {
            all[name] = value;
        }
        serde_json::from_value(all).map_err(invalid)
    }
}

impl BiplaneProduct {
    fn task(&self) -> Outcome<Task> {
        let Self { batch, m, n, k, elements: [left, right, result], is_transposed, tf32 } = *self;
        let dense = |[rows, columns]: [usize; 2], is_transposed| if is_transposed { [1, rows] } else { [columns, 1] };
        let one = Problem::matmul([m, n, k], dense([m, k], is_transposed[0]), dense([k, n], is_transposed[1]), [n, 1]);
        let strides = [(m, k), (k, n), (m, n)].map(|(rows, columns)| rows.saturating_mul(columns));
        let problem =
            Problem { batch: Vec::from_iter((batch != 1).then_some(Loop { extent: batch, strides })), tf32, ..one };
        Ok(Task::of_elements(&problem, [types::element(left)?, types::element(right)?, types::element(result)?])?)
    }
}

/// Reads a configuration from JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_config_parse(json: *const c_char, config: *mut *mut BiplaneConfig) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe {
        hand_over("config", config, || {
            let parsed = serde_json::from_str(text("json", json)?.trim_start_matches('\u{feff}'));
            BiplaneConfig::new(parsed.map_err(|error| invalid(format_args!("this is no configuration: {error}")))?)
        })
    })
}

/// Makes a configuration. Its other choices are those of `base`, or for null their defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_config_make(
    fields: *const BiplaneConfigFields,
    base: *const BiplaneConfig,
    config: *mut *mut BiplaneConfig,
) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe {
        let base = base.as_ref().map(|base| &base.config);
        hand_over("config", config, || BiplaneConfig::new(given("fields", fields)?.applied_to(base)?))
    })
}

/// Frees a configuration. It takes null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_config_close(config: *mut BiplaneConfig) {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { close(config) });
}

/// Gives a configuration as fields and as text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_config_info(
    config: *const BiplaneConfig,
    info: *mut BiplaneConfigInfo,
) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (own, info) = unsafe { (given("config", config)?, place("info", info)?) };
        info.write(BiplaneConfigInfo {
            fields: own.fields(),
            json: own.json.as_ptr(),
            description: own.description.as_ptr(),
        });
        Ok(())
    })
}

/// Succeeds if a configuration can serve a product on a device. If not, the error names the limit that it breaks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_config_validate(
    device: *const BiplaneDevice,
    product: *const BiplaneProduct,
    config: *const BiplaneConfig,
) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe {
        let card = given("device", device)?.0.device.properties();
        Ok(given("product", product)?.task()?.validate(card, &given("config", config)?.config)?)
    })
}

/// Gives up to `capacity` valid configurations for a product on a device, the most promising first. Close each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_config_candidates(
    device: *const BiplaneDevice,
    product: *const BiplaneProduct,
    capacity: usize,
    configs: *mut *mut BiplaneConfig,
    count: *mut usize,
) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe {
        let (card, task) = (given("device", device)?.0.device.properties(), given("product", product)?.task()?);
        let (configs, count) = (places("configs", configs, capacity)?, place("count", count)?);
        let found =
            task.candidates(card).into_iter().take(capacity).map(BiplaneConfig::new).collect::<Outcome<Vec<_>>>()?;
        count.write(found.len());
        for (place, config) in configs.iter_mut().zip(found) {
            place.write(Box::into_raw(Box::new(config)));
        }
        Ok(())
    })
}
