"""The ops that programs define: their schemas, their kernels, and how a call finds one."""
