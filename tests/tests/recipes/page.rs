//! The code that the page shows.

const PAGE: &str = include_str!("../../../docs/recipes.md");

/// Every code block under a heading. A block that is added to the page fails its test.
pub fn blocks<const N: usize>(heading: &str) -> [&'static str; N] {
    let mut sections = PAGE.split("\n## ").filter_map(|section| section.strip_prefix(heading));
    let fenced = sections.next().expect("the heading").split("```").skip(1).step_by(2);
    let blocks: Vec<_> = fenced.map(|block| block.split_once('\n').expect("a block").1).collect();
    blocks.try_into().expect("as many blocks as the test runs")
}
