def start():
    try:
        import torchdoctor.auto
    except Exception:
        pass
