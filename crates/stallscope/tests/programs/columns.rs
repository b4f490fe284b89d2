//! A column walk behind iterators, which are all inlined from the standard library.

const N: usize = 2000;

#[inline(never)]
fn total(matrix: &[u32]) -> u64 {
    let mut sum = 0;
    for column in 0..N {
        sum += matrix[column..].iter().step_by(N).map(|&cell| u64::from(cell)).sum::<u64>(); // guilty
    }
    sum
}

fn main() {
    let matrix: Vec<u32> = (0..N * N).map(|i| i as u32 & 255).collect();
    println!("{}", (0..40).map(|_| total(std::hint::black_box(&matrix))).sum::<u64>());
}
