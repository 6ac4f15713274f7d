//! Draws step time against history length, as SVG.

use super::model::BLOCK;

const STEPS: usize = 1000;
const COLOURS: [&str; 4] = ["#0b7a5a", "#b4530a", "#4a55c4", "#a02c7d"];
/// The edges of the plot's area.
const LEFT: f64 = 60.0;
const RIGHT: f64 = 600.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = 300.0;
const CANVAS: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 350" font-family="sans-serif" font-size="13">
<rect width="720" height="350" fill="white"/>"#;

/// Each series has a name and the milliseconds a step, by hundreds of steps.
pub(super) fn step_time(series: &[(&str, Vec<f64>)]) -> String {
    let slowest =
        series.iter().flat_map(|(_, times)| times).fold(1.0_f64, |most, time| most.max(*time));
    let tick = (slowest / 5.0).ceil();
    let x = |step: usize| LEFT + (RIGHT - LEFT) * step as f64 / STEPS as f64;
    let y = |time: f64| BOTTOM - (BOTTOM - TOP) * time / (5.0 * tick);
    let mut parts = vec![
        CANVAS.to_owned(),
        label(LEFT, 24.0, "start", "#222", "Milliseconds a step"),
        label((LEFT + RIGHT) / 2.0, 340.0, "middle", "#222", "Steps of history"),
    ];
    for n in 0..=5_u8 {
        let time = tick * f64::from(n);
        let step = STEPS / 5 * usize::from(n);
        parts.push(format!(r##"<path d="M{LEFT} {:.0}H{RIGHT}" stroke="#ddd"/>"##, y(time)));
        parts.push(label(LEFT - 8.0, y(time) + 4.0, "end", "#555", &time.to_string()));
        parts.push(label(x(step), BOTTOM + 18.0, "middle", "#555", &step.to_string()));
    }
    for ((name, times), colour) in series.iter().zip(COLOURS) {
        let points = (1..).zip(times).map(|(n, time)| (x(n * BLOCK), y(*time)));
        let (end_x, end_y) = points.clone().last().unwrap_or_default();
        let points = points.map(|(x, y)| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ");
        let line = format!(r#"points="{points}" fill="none" stroke="{colour}" stroke-width="2""#);
        parts.push(format!("<polyline {line}/>"));
        parts.push(label(end_x + 8.0, end_y + 4.0, "start", colour, name));
    }
    parts.push("</svg>\n".into());
    parts.join("\n")
}

fn label(x: f64, y: f64, anchor: &str, colour: &str, text: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}" fill="{colour}">{text}</text>"#)
}
