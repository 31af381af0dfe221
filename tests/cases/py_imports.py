# : run
# :   import colorsys
# :   import no_such_module (unwound)
# = path python:import colorsys > python:<module>
# = path python:import colorsys > syscall:openat


def run():
    import colorsys
    import colorsys as again
    try:
        import no_such_module
    except ImportError:
        no_such_module = None
    print(colorsys is again, no_such_module)


run()
