"""From files to an EventLog: formats/ -> decoding/, with times/ -> assembling/ -> log.py.

Three drivers take rows along that path: whole_file.py, folder/ and live/.
"""
