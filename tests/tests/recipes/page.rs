//! The code that the pages show.

const PAGES: [&str; 2] =
    [include_str!("../../../docs/recipes.md"), include_str!("../../../docs/migration.md")];

/// Every code block under a heading. A block that is added to the page fails its test.
pub fn blocks<const N: usize>(heading: &str) -> [&'static str; N] {
    let sections = PAGES.iter().flat_map(|page| page.split("\n##"));
    let mut sections =
        sections.filter_map(|section| section.trim_start_matches(['#', ' ']).strip_prefix(heading));
    let fenced = sections.next().expect("the heading").split("```").skip(1).step_by(2);
    let blocks: Vec<_> = fenced.map(|block| block.split_once('\n').expect("a block").1).collect();
    blocks.try_into().expect("as many blocks as the test runs")
}
