pub async fn serve(_: &crate::output::Output, _: crate::stack::Stack, _: u16) -> anyhow::Result<crate::Verdict> {
    anyhow::bail!("not built yet")
}
