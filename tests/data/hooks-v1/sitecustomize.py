# >>> torchdoctor hook >>>
try:
    import torchdoctor.auto
except Exception:
    pass
# <<< torchdoctor hook <<<
