_base_ = ["drive_paper_supervised.py", "../_base_/pu_paper.py"]
