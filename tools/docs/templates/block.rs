fn work() {
    (0..100_000).for_each(|turn| _ = std::hint::black_box(turn));
}

fn tally<A, B>(_: A, _: B) {}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pid = std::process::Command::new("sh").args(["-c", "sleep 1; program"]).spawn()?.id();
    {
        THE_BLOCK
    }
    Ok(())
}
