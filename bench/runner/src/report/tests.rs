use serde_json::json;

use super::*;

const CELL: &str = "produce/100B/none/1t";

/// A row for each cost, in ns a record.
fn runs(client: &str, costs: &[u32]) -> String {
    let row = |&cost: &u32| {
        let row = json!({
            "name": CELL, "client": client, "records": 1_000_000_000, "cpu_seconds": cost,
            "seconds": 1000, "peak_mib": 1, "threads": 1,
        });
        format!("{row}\n")
    };
    costs.iter().map(row).collect()
}

fn report(files: &[String]) -> Result<Report> {
    let mut rows = Rows::default();
    files.iter().enumerate().try_for_each(|(index, text)| rows.add(index, text))?;
    Ok(Report::new(rows))
}

/// The tables without their padding.
fn text(files: &[String]) -> String {
    report(files).unwrap().to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_lost_cell_is_bold_and_names_the_winner_which_is_never_the_floor() {
    let costs = [("tidegate", 300), ("rdkafka", 1200), ("java", 200), ("floor", 50)];
    let text = text(&[costs.map(|(client, cost)| runs(client, &[cost])).concat()]);
    assert!(text.contains(&format!("| `{CELL}` | 0.25 | **1.50** (java) |")), "{text}");
}

#[test]
fn a_failure_voids_the_runs_before_it_and_is_shown() {
    let failure = json!({ "name": CELL, "client": "kacrab", "error": "no result after 20s" });
    let files = [format!("{}{}{failure}\n", runs("tidegate", &[300]), runs("kacrab", &[77]))];
    let text = text(&files);
    assert!(text.contains("| kacrab | failed |") && !text.contains("77"), "{text}");
    assert!(text.contains(&format!("kacrab failed in `{CELL}`: no result after 20s")), "{text}");
    assert!(report(&files).unwrap().charts()[0].1.to_string().contains(">failed<"));
}

#[test]
fn a_later_file_replaces_a_clients_runs_and_the_report_says_so() {
    let first = runs("tidegate", &[900]) + &runs("rdkafka", &[1000]);
    let text = text(&[first, runs("tidegate", &[300, 100, 200])]);
    assert!(text.contains("| tidegate | 200 (100-300) |"), "{text}");
    assert!(text.contains("| rdkafka | 1000 |") && text.contains("not all measured"), "{text}");
}

#[test]
fn only_the_last_line_may_be_cut_short() {
    let whole = runs("tidegate", &[300]);
    let cut = r#"{"name":"produ"#;
    assert!(text(&[format!("{whole}{cut}")]).contains("| tidegate | 300 |"));
    assert!(report(&[format!("{cut}\n{whole}")]).is_err());
}
