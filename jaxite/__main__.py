from jaxite.cli.main import app

app(prog_name="jaxite")
