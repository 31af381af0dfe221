set(sources adapter.cc asyncio.cc c_stack.cc collector.cc eval_hook.cc frames.cc greenlets.cc monitoring.cc
            subscripts.cc)
set(header Python.h)
set(package python3-dev)
set(query -c [[print(f"'-I{__import__('sysconfig').get_path('include')}'")]])
