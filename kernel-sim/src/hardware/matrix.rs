//! Matrix instructions: gather the operands from the lanes, multiply, and hand the sums back.

use super::{Call, Chip, Lanes, Objection, PlaneInstruction, lanes::garbage, number::Number};
use biplane_ir::target::Target;
use std::ops::Range;

/// Gives the row and column of a lane's element. Elements count through the registers, low bits first. The rows count
/// on through the blocks.
pub(super) type Place = Box<dyn Fn(u32, u32) -> [u32; 2]>;

/// What an intrinsic takes next.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    /// The registers of the next of A, B and C.
    Matrix,
    /// A modifier, of which only this value is modelled.
    Constant(u64),
}

impl Operand {
    /// A, B and C, and then these modifiers.
    pub fn then_constants(modifiers: &[u64]) -> Vec<Self> {
        [Self::Matrix; 3].into_iter().chain(modifiers.iter().copied().map(Self::Constant)).collect()
    }
}

/// `D = A × B + C`, in each block.
pub(super) struct Model {
    /// The vendor's.
    pub name: String,
    pub intrinsic: String,
    pub operands: Vec<Operand>,
    /// Of A, B and C.
    pub numbers: [Number; 3],
    pub lanes: u32,
    pub blocks: u32,
    /// M, N and K.
    pub shape: [u32; 3],
    /// The elements of A, B and C in each lane.
    pub elements: [u32; 3],
    /// Whether each 16-bit sum has a register to itself, whose high half is then lost.
    pub spreads_sums: bool,
    /// Whether subnormal factors and sums count as zeros.
    pub flushes: bool,
    pub places: [Place; 3],
}

/// Which lane holds which element of a matrix instruction's operands, as the simulator has it.
///
/// Where an instruction has several blocks, each operand's rows count on through them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixLayout {
    /// The vendor's name: `mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32`, `v_mfma_f32_16x16x16_f16`.
    pub instruction: String,
    /// `a[lane][element]` is `[m, k]`. Elements count through the registers, low bits first.
    pub a: Vec<Vec<[u32; 2]>>,
    /// `b[lane][element]` is `[k, n]`.
    pub b: Vec<Vec<[u32; 2]>>,
    /// `c[lane][element]` is `[m, n]`, for the result too.
    pub c: Vec<Vec<[u32; 2]>>,
}

/// The layouts of all the matrix instructions that the simulator runs on a target, for comparing with the vendors'.
pub fn matrix_layouts(target: &'static Target) -> Vec<MatrixLayout> {
    Chip::new(target).matrix_models().iter().map(Model::layout).collect()
}

/// One of A, B and C in a call.
struct Matrix {
    name: char,
    number: Number,
    /// From each of a lane's elements to the next.
    bits: usize,
    /// The call's operands that make it up.
    operands: Range<usize>,
    /// For each lane's elements in turn, the index in the row-major matrix.
    indices: Vec<u16>,
    len: usize,
    /// A number of less magnitude counts as zero.
    least: f64,
}

struct Product {
    shape: [usize; 3],
    matrices: [Matrix; 3],
}

impl Model {
    fn layout(&self) -> MatrixLayout {
        let table = |role: usize| {
            let lane = |lane| (0..self.elements[role]).map(|element| self.places[role](lane, element)).collect();
            (0..self.lanes).map(lane).collect()
        };
        MatrixLayout { instruction: self.name.clone(), a: table(0), b: table(1), c: table(2) }
    }

    /// `None` if the call's operands do not have the model's sizes, or its modifiers.
    pub fn instruction(&self, call: &Call<'_>) -> Option<PlaneInstruction> {
        let (mut next, mut matrices, [m, n, k]) = (0, Vec::new(), self.shape);
        for operand in &self.operands {
            if let Operand::Constant(modifier) = *operand {
                (*call.constants.get(next)? == Some(modifier)).then_some(())?;
                next += 1;
                continue;
            }
            let (role, first) = (matrices.len(), next);
            let (number, [rows, columns]) = (self.numbers[role], [[m, k], [k, n], [m, n]][role]);
            let bits = if role == 2 && self.spreads_sums { 32 } else { number.bits() };
            let mut words = (self.elements[role] * bits / 32) as usize;
            while words > 0 {
                words = words.checked_sub(*call.words.get(next)?)?;
                next += 1;
            }
            let elements = (0..self.lanes).flat_map(|lane| (0..self.elements[role]).map(move |i| (lane, i)));
            let places = elements.map(|(lane, i)| self.places[role](lane, i));
            matrices.push(Matrix {
                name: ['A', 'B', 'C'][role],
                number,
                bits: bits as usize,
                operands: first..next,
                indices: places.map(|[row, column]| (row * columns + column) as u16).collect(),
                len: (self.blocks * rows * columns) as usize,
                least: match number {
                    _ if !self.flushes => 0.0,
                    Number::Half => half::f16::MIN_POSITIVE.into(),
                    _ => f32::MIN_POSITIVE.into(),
                },
            });
        }
        let product = Product { shape: self.shape.map(|size| size as usize), matrices: matrices.try_into().ok()? };
        (next == call.words.len()).then(|| PlaneInstruction::new(move |lanes| product.run(lanes)))
    }
}

impl Product {
    /// Sums in `f64` and rounds once. A card's order and rounding are its own.
    fn run(&self, lanes: &mut Lanes<'_>) -> Result<(), Objection> {
        lanes.require_all()?;
        let ([m, n, k], [a, b, c]) = (self.shape, &self.matrices);
        let (a, b, mut sums) = (a.gather(lanes)?, b.gather(lanes)?, c.gather(lanes)?);
        for (row, (sums, a)) in sums.chunks_exact_mut(n).zip(a.chunks_exact(k)).enumerate() {
            let b = &b[row / m * k * n..][..k * n];
            if n < 8 { add_row::<4>(sums, a, b) } else { add_row::<8>(sums, a, b) }
        }
        c.flush(&mut sums);
        for (lane, indices) in c.of_lanes(lanes.width) {
            let words = lanes.result(lane);
            words.fill(garbage(lane));
            for (element, &index) in indices.iter().enumerate() {
                c.number.write(words, element * c.bits, sums[usize::from(index)]);
            }
        }
        Ok(())
    }
}

/// Adds a row of A times B. `RUN` sums at a time stay in the host's registers.
fn add_row<const RUN: usize>(sums: &mut [f64], a: &[f64], b: &[f64]) {
    let n = sums.len();
    for (run, sums) in sums.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
        *sums = a.iter().zip(b.chunks_exact(n)).fold(*sums, |sums, (a, b)| {
            let b = &b.as_chunks::<RUN>().0[run];
            std::array::from_fn(|column| sums[column] + a * b[column])
        });
    }
}

impl Matrix {
    fn of_lanes(&self, width: u32) -> impl Iterator<Item = (u32, &[u16])> {
        (0..).zip(self.indices.chunks(self.indices.len() / width as usize))
    }

    fn gather(&self, lanes: &Lanes<'_>) -> Result<Vec<f64>, Objection> {
        let mut matrix = vec![0.0; self.len];
        // Where lanes outnumber the elements, the later ones repeat the earlier.
        let distinct = (lanes.width as usize * self.len / self.indices.len()) as u32;
        for (lane, indices) in self.of_lanes(lanes.width) {
            let [words, first] = [lane, lane % distinct].map(|lane| lanes.operands(self.operands.clone(), lane));
            if lane < distinct {
                for (element, &index) in indices.iter().enumerate() {
                    matrix[usize::from(index)] = self.number.read(words, element * self.bits);
                }
            } else if words != first {
                let (name, twin) = (self.name, lane % distinct);
                return Err(Objection::Undefined(format!("lanes {twin} and {lane} must hold the same part of {name}")));
            }
        }
        self.flush(&mut matrix);
        Ok(matrix)
    }

    fn flush(&self, numbers: &mut [f64]) {
        if self.least > 0.0 {
            numbers.iter_mut().filter(|number| number.abs() < self.least).for_each(|number| *number *= 0.0);
        }
    }
}
